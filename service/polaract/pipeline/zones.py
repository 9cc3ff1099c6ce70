"""The pipeline's first half: picking each zone's frames by time, and cutting the zone out.

A camera's worker process runs this half, so it needs no model and no pydantic.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from polaract.clips.frame import Frame, cropped
from polaract.clips.sampling import Sampler
from polaract.pipeline.picture_check import Doubt, Fault, PictureCheck
from polaract.polarization.boxes import Box

MISSING_FRAMES = "frames were missing"


@dataclass(frozen=True)
class Region:
    """Where a zone lies, and the rate at which its model reads frames. No box means everything."""

    box: Box | None
    fps: float


@dataclass(frozen=True)
class Gap:
    """Ends a zone's run of frames. No window spans it."""

    reason: str


class Picked(NamedTuple):
    frame: Frame  # Cut to its zone.
    doubt: Doubt | None


class FramePicker:
    def __init__(self, regions: Mapping[str | None, Region], check_picture: bool = True) -> None:
        self.check_picture, self.check = check_picture, PictureCheck()
        self._samplers: dict[str | None, tuple[Region, Sampler[Frame]]] = {}
        self._last_s = -np.inf
        self._shown: Frame | None = None
        self.set_regions(regions)

    def set_regions(self, regions: Mapping[str | None, Region]) -> None:
        """A zone whose region is unchanged goes on undisturbed."""
        kept = {name: pair for name, pair in self._samplers.items() if regions.get(name) == pair[0]}
        self._samplers = {
            name: kept.get(name) or (region, Sampler[Frame](region.fps))
            for name, region in regions.items()
        }

    def update(self, frame: Frame) -> list[tuple[str | None, Picked | Gap]]:
        """Returns what each zone gets next: frames that are cut to its box, or a gap.

        A frame at the same time as the last is dropped. An earlier one starts afresh.
        """
        last_s, self._last_s = self._last_s, frame.time_s
        if frame.time_s == last_s:
            return []
        if went_back := frame.time_s < last_s:
            self.check = PictureCheck()
        items: list[tuple[str | None, Picked | Gap]] = []
        picked = []
        for name, (region, sampler) in self._samplers.items():
            if went_back or sampler.follows_gap(frame):
                sampler.reset()
                items.append((name, Gap("time ran backwards" if went_back else MISSING_FRAMES)))
            picked += [(name, region, each) for each in sampler.update(frame)]
        for name, region, each in sorted(picked, key=lambda pick: pick[2].time_s):
            finding = self.check.update(each) if self.check_picture else None
            if isinstance(finding, Fault):
                self._shown = None
                items.append((name, Gap(finding.value)))
                continue
            # In place of a cover's noise or a frozen picture's clock, the model sees a still scene.
            held = self._shown if finding and self.check.shows_nothing_new else None
            self._shown = replace(held, index=each.index, time_s=each.time_s) if held else each
            items.append((name, Picked(cropped(self._shown, region.box), finding)))
        return items
