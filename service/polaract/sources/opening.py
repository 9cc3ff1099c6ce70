"""From a source's settings to its feed. Each imports its libraries only if it is used."""

from __future__ import annotations

from contextlib import closing
from typing import TYPE_CHECKING

from polaract.clips.calibration import Calibrator
from polaract.clips.frame import Frame
from polaract.sources.source import CaptureSettings, Feed

if TYPE_CHECKING:
    from polaract.config import Source


def open_feed(source: Source, wanted: CaptureSettings) -> Feed:
    calibrator = Calibrator(source.calibration, source.black_level)
    with closing(_feed(source, wanted)) as feed:
        for item in feed:
            yield calibrator(item) if isinstance(item, Frame) else item


def _feed(source: Source, wanted: CaptureSettings) -> Feed:
    match source.type:
        case "genicam":
            from polaract.sources.genicam.camera import capture

            return capture(source, wanted)
        case "stream":
            from polaract.sources.stream.feed import watch

            return watch(source, wanted)
        case "file":
            from polaract.sources.replay import replay

            return replay(source, wanted)
        case "simulated":
            from polaract.sources.simulated.feed import simulate

            return simulate(source)
