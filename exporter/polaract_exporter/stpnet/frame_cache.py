"""A recording's frames as the network's first layers see them, cached on disk."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from polaract.clips.reader import Clip
from polaract.clips.sampling import sample
from polaract.learning.cache import cached, fingerprint, for_each, keep_reserve
from polaract.learning.examples import Example, Recording, by_recording
from polaract.pipeline.zones import Box, cropped
from polaract.polarization.layouts import Layout
from polaract.polarization.reduce import Reduced, Reduction
from polaract.recognizers.actar.masking import PersonMask
from polaract_exporter.recipe import StpNetRecipe
from polaract_exporter.stpnet.frame_file import FrameWriter, read_frames


@dataclass(frozen=True)
class FrameCache:
    path: Path
    offsets: NDArray[np.int64]
    times_s: NDArray[np.float64]
    shape: tuple[int, ...]
    polarized: bool

    def read(self, positions: Sequence[int] | NDArray[np.integer]) -> NDArray[np.float32]:
        """(T, H, W, 4), or (T, H, W, 1) where all angles are alike."""
        shape = (*self.shape, 4 if self.polarized else 1)
        return read_frames(self.path, self.offsets, shape, np.asarray(positions))


def frame_caches(
    examples: list[Example], recipe: StpNetRecipe, bundle: Path
) -> dict[Recording, FrameCache]:
    """Decodes each file once, for all its zones. The bundle's networks find a `person` mask."""
    mask = PersonMask(bundle, "auto") if recipe.mask == "person" else None
    shape = (recipe.size.height // recipe.shrink, recipe.size.width // recipe.shrink)
    settings = recipe.size, recipe.shrink, _rate(recipe), _reads_angles(recipe), recipe.mask
    zones = defaultdict(list)
    for recording in sorted(by_recording(examples), key=lambda recording: recording.box or ()):
        zones[recording.clip].append(recording)

    def decoded(clip: Clip) -> dict[Recording, FrameCache]:
        source = clip if recipe.mask == "supplied" else replace(clip, mask=None)
        boxes = [recording.box for recording in zones[clip]]
        key = fingerprint(source, boxes, "deflated", *settings)
        folder = cached(key, lambda draft: _decode(source, boxes, recipe, mask, draft))
        with np.load(folder / "frames.npz") as saved:
            offsets, times_s = saved["offsets"], saved["times_s"]
            polarized = bool(saved["polarized"])
        return {
            recording: FrameCache(folder / f"pixels{n}", offsets[n], times_s, shape, polarized)
            for n, recording in enumerate(zones[clip])
        }

    files = for_each(zones, decoded, "Decoding").values()
    return {recording: cache for caches in files for recording, cache in caches.items()}


def _rate(recipe: StpNetRecipe) -> float | None:
    """Twice the model's, so that a window can start between two of its frames."""
    return None if recipe.sampling == "even" else 2 * recipe.fps


def _reads_angles(recipe: StpNetRecipe) -> bool:
    return recipe.inputs != [["intensity"]]


def _decode(
    clip: Clip, boxes: list[Box | None], recipe: StpNetRecipe, mask: PersonMask | None, folder: Path
) -> None:
    frames, rate = clip.frames(polarized=_reads_angles(recipe)), _rate(recipe)
    times_s, index, polarized = [], -1, False
    with ExitStack() as stack:
        files = [stack.enter_context((folder / f"pixels{n}").open("wb")) for n in range(len(boxes))]
        writers = [FrameWriter(file) for file in files]
        for frame in sample(frames, rate) if rate else frames:
            if frame.index == index:
                continue
            keep_reserve()
            index = frame.index
            times_s.append(frame.time_s)
            for box, writer in zip(boxes, writers, strict=True):
                planes = cropped(frame, box).reduced(Reduction(recipe.size))
                if not polarized and frame.layout is not Layout.INTENSITY:
                    polarized = bool(np.ptp(planes, 0).any())
                writer.add(_shrunk(mask(planes) if mask else planes, recipe.shrink))
        for writer in writers:
            writer.flush()
    offsets = [writer.offsets for writer in writers]
    np.savez(folder / "frames.npz", offsets=offsets, times_s=times_s, polarized=polarized)


def _shrunk(planes: Reduced, factor: int) -> NDArray[np.uint16]:
    """(H, W, 4), as the graph averages them."""
    height, width = (side // factor for side in planes.shape[1:])
    whole = planes[:, : height * factor, : width * factor]
    small = [cv2.resize(plane, (width, height), interpolation=cv2.INTER_AREA) for plane in whole]
    return np.asarray(np.dstack(small), np.uint16)
