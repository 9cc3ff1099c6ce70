"""A saved clip, played as if it were a camera."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from polaract.clips.frame import Frame
from polaract.clips.reader import OPTIONS, Clip
from polaract.sources.pacing import paced
from polaract.sources.source import CaptureSettings, Feed

if TYPE_CHECKING:
    from polaract.config import FileSource


def clip_of(source: FileSource, wanted: CaptureSettings) -> Clip:
    told = {name: getattr(source, name, None) for name in OPTIONS}
    told["cell"] = source.cell or wanted.cell
    return Clip(source.path, thorough=False, **told)  # type: ignore[arg-type]


def replay(source: FileSource, wanted: CaptureSettings) -> Feed:
    return paced(_laps(source, wanted))


def _laps(source: FileSource, wanted: CaptureSettings) -> Iterator[Frame]:
    """Time and frame numbers run on from one lap to the next."""
    count, elapsed_s = 0, 0.0
    while True:
        # `open_feed` calibrates every source, and reads the calibration once for all laps.
        clip = replace(clip_of(source, wanted), calibration=None, black_level=None)
        for frame in clip.frames(polarized=wanted.polarized):
            yield replace(frame, index=count + frame.index, time_s=elapsed_s + frame.time_s)
        if not source.loop:
            return
        interval_s = frame.time_s / frame.index if frame.index else 1 / (source.fps or wanted.fps)
        count, elapsed_s = count + frame.index + 1, elapsed_s + frame.time_s + interval_s
