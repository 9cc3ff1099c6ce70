"""Examples' frames, decoded once and kept on disk in the form that a kind of model learns from."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from polaract.cache import cached, keep_reserve
from polaract.clips.frame import Frame, Frames, cropped
from polaract.clips.reader import Clip
from polaract.clips.sampling import picked, unbroken
from polaract.errors import ClipError
from polaract.files import checksum
from polaract.labels.examples import Example, SpanReader, by_recording
from polaract.parallel import for_each
from polaract.polarization.boxes import Box


class RunWriter(Protocol):
    """Fills a folder with what it makes of one unbroken run of frames."""

    def add(self, frame: Frame) -> None: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class Description:
    """What a kind of model keeps of frames."""

    title: str
    writer: Callable[[Path], RunWriter]
    settings: object  # All on which the writer's files depend.
    fps: float  # The model's rate, by which a gap is told.
    polarized: bool = False  # Whether the layout of a file with one plane must be known.
    pick: Callable[[Iterable[Frame], float], Iterable[Frame]] = picked


@dataclass(frozen=True)
class DescribedClip:
    """One unbroken run of frames, in a cut clip or a timed recording."""

    examples: list[Example]
    folder: Path
    times_s: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.times_s)

    @property
    def timed(self) -> bool:
        return self.examples[0].timed

    def positions(self, example: Example) -> range:
        return example.positions(self.times_s) if self.timed else range(len(self))


def described(
    examples: Sequence[Example],
    description: Description,
    advance: Callable[[float], None] = lambda share: None,
) -> list[DescribedClip]:
    """Decodes each file that isn't in the cache, for all its zones. `advance` gets the share done.

    A timed recording is described whole, so that a change of its labels costs nothing.
    """
    files = defaultdict[Clip, list[Example]](list)
    for recording, own in by_recording(examples).items():
        files[recording.clip] += own
    total_s, done_s = sum(example.length_s for example in examples), []

    def of_file(clip: Clip) -> list[DescribedClip]:
        whole = partial(clip.frames, polarized=description.polarized)
        timed = by_recording(example for example in files[clip] if example.timed)
        zones = [timed[x] for x in sorted(timed, key=lambda x: x.box or ())]
        found = list(_runs(description, whole, zones, [x[0].recording.box for x in zones]))
        reader = SpanReader(whole)
        for example in (example for example in files[clip] if not example.timed):
            # Of a cut clip only the longest run counts, as when it is classified.
            found.append(
                max(_runs(description, reader.frames(example), [[example]], [None]), key=len)
            )
        done_s.append(sum(example.length_s for example in files[clip]))
        advance(sum(done_s) / total_s)
        return found

    return [x for some in for_each(files, of_file, description.title).values() for x in some]


def fingerprint(clip: Clip, *settings: object) -> str:
    """Goes by what the files hold. Their names, sizes and dates can all be those of others."""

    def content(path: Path) -> Path:
        return Path(checksum(path) + path.suffix) if path.exists() else path

    mask, calibration = (x and content(x) for x in (clip.mask, clip.calibration))
    clip = replace(clip, path=content(clip.path), mask=mask, calibration=calibration)
    return hashlib.sha256(repr((clip, settings)).encode()).hexdigest()[:32]


def _runs(
    description: Description, frames: Frames, zones: list[list[Example]], boxes: list[Box | None]
) -> Iterator[DescribedClip]:
    if not zones:
        return
    first, fps = zones[0][0], description.fps
    place = boxes if first.timed else (first.recording.box, first.start_s, first.end_s)
    key = fingerprint(first.clip, place, fps, description.polarized, description.settings)
    files = sorted(cached(key, partial(_write, description, frames, boxes)).glob("*/times.npy"))
    runs = {file.parent: np.load(file) for file in files}
    if not (runs := {k: x for k, x in runs.items() if len(runs) == 1 or x[-1] > x[0]}):
        raise ClipError(f"{first.name} has no frames, or they are too far apart for {fps:g} fps")
    for folder, times_s in runs.items():
        for zone, examples in enumerate(zones):
            if shown := [e for e in examples if not e.timed or e.positions(times_s)]:
                yield DescribedClip(shown, folder / str(zone), times_s)


def _write(description: Description, frames: Frames, boxes: list[Box | None], top: Path) -> None:
    for number, run in enumerate(unbroken(frames(), description.fps)):
        writers, times_s = [], []
        for zone in range(len(boxes)):
            (folder := top / f"{number:08}" / str(zone)).mkdir(parents=True)
            writers.append(description.writer(folder))
        for frame in description.pick(run, description.fps):
            keep_reserve()
            times_s.append(frame.time_s)
            for writer, box in zip(writers, boxes, strict=True):
                writer.add(cropped(frame, box))
        for writer in writers:
            writer.close()
        np.save(folder.parent / "times.npy", times_s)
