"""Examples' descriptors and network features, cached on disk so that each is computed once."""

import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polaract.clips.frame import Frame
from polaract.clips.sampling import runs
from polaract.errors import ClipError
from polaract.learning.cache import cached, fingerprint, for_each, keep_reserve
from polaract.learning.describing import Describers
from polaract.learning.examples import Example, Recording, SpanReader, by_recording
from polaract.learning.teaching import made_up
from polaract.learning.teaching.pretrained import Pretrained
from polaract.pipeline.zones import cropped
from polaract.polarization.layouts import Layout
from polaract.polarization.reduce import Reduced, Reduction
from polaract.recognizers.session import Session
from polaract.recognizers.taught import descriptors, features
from polaract.recognizers.taught.descriptors import LENGTH, PAIRS, PLACES, Places, kind_count
from polaract.recognizers.taught.features import Vectors, motion_of
from polaract.recognizers.taught.motion import SIZE
from polaract.recognizers.taught.network import Network, NetworkStream

# Frames are described in runs, some at once, so that one long recording keeps several cores busy.
_RUN_FRAMES, _RUNS_AHEAD = 128, 2
_NETWORK_SUFFIX = ".network"


@dataclass(frozen=True)
class Footage:
    """The descriptors of one unbroken run of frames, in a cut clip or a timed recording."""

    examples: list[Example]
    path: Path
    times_s: NDArray[np.float64]
    motion: NDArray[np.float64]
    polarized: bool
    spoilt: bool

    def __len__(self) -> int:
        return len(self.times_s)

    @property
    def timed(self) -> bool:
        return self.examples[0].timed

    def positions(self, example: Example) -> range:
        return example.positions(self.times_s) if self.timed else range(len(self))

    def places(self, start: int, stop: int) -> Places:
        record = _record(self.polarized)
        read = np.fromfile(self.path, record, stop - start, offset=start * record.itemsize)
        return Places._make(read[name] for name in Places._fields)

    def network_features(self, start: int, stop: int, shape: tuple[int, ...]) -> NDArray[Any]:
        row, path = np.dtype((np.float32, shape)), self.path.with_suffix(_NETWORK_SUFFIX)
        return np.fromfile(path, row, stop - start, offset=start * row.itemsize)


@dataclass(frozen=True)
class Encoder:
    """Turns footage into its frames' vectors, as a model's `FrameEncoder` does with frames."""

    codebook: Session | None
    network: Network | None = None

    @property
    def kinds(self) -> int:
        return int(self.codebook.outputs["vectors"][1] if self.codebook else 0) + bool(self.network)

    def vectors(self, footage: Footage, start: int, stop: int) -> Vectors:
        found = (
            [features.encode(self.codebook, footage.places(start, stop))] if self.codebook else []
        )
        if network := self.network:
            found.append(
                network.vectors(footage.network_features(start, stop, network.still.shape))
            )
        return np.hstack(found) if len(found) > 1 else found[0]


@dataclass(frozen=True)
class FootageCache:
    """Describes examples at one rate. A network reads the same frames, which have its size."""

    fps: float
    describers: Describers
    pretrained: Pretrained | None = None

    def describe(
        self,
        examples: Sequence[Example],
        spoil: bool,
        advance: Callable[[float], None] = lambda share: None,
    ) -> list[Footage]:
        """Each recording's footage, then its spoilt copy. `advance` gets the share done."""
        recordings = by_recording(examples)
        total_s, done_s = sum(example.length_s for example in examples), [0.0]

        def described(recording: Recording) -> list[Footage]:
            own = recordings[recording]
            found = list(self._footage_of(recording, own, spoil))
            done_s.append(sum(example.length_s for example in own))
            advance(sum(done_s) / total_s)
            return found

        return [x for some in for_each(recordings, described, "Describing").values() for x in some]

    def distractions(self, polarized: bool) -> list[Footage]:
        with ThreadPoolExecutor(self.describers.count) as pool:
            found = pool.map(
                lambda example: next(self._footage_of(example.recording, [example], spoil=False)),
                made_up.distractions(self.fps, polarized),
            )
            return list(found)

    def _footage_of(
        self, recording: Recording, examples: list[Example], spoil: bool
    ) -> Iterator[Footage]:
        def whole() -> Iterator[Frame]:
            return recording.clip.frames(polarized=False)

        def load(own: list[Example], span: object, frames: Iterable[Frame]) -> Iterator[Footage]:
            versions = descriptors.VERSION, made_up.VERSION
            network = (
                [self.pretrained.sha256, self.pretrained.network.use] if self.pretrained else []
            )
            key = fingerprint(
                recording.clip, versions, recording.box, span, self.fps, spoil, *network
            )
            held = self.pretrained.network.held if self.pretrained and not own[0].timed else iter
            folder = cached(f"taught-{key}", partial(self._write_runs, frames, held, spoil))
            found = [json.loads(file.read_bytes()) for file in sorted(folder.glob("*/facts.json"))]
            if not (found := [facts for facts in found if len(found) == 1 or facts["usable"]]):
                raise ClipError(
                    f"{own[0].name} has no frames, or they are too far apart for {self.fps:g} fps"
                )
            # Of a cut clip only the longest run counts, as when it is classified.
            for facts in found if own[0].timed else [max(found, key=lambda x: len(x["times_s"]))]:
                times_s, polarized = np.array(facts["times_s"]), facts["polarized"]
                shown = [e for e in own if not e.timed or e.positions(times_s)]
                for name, motion in facts["motion"].items() if shown else ():
                    path, spoilt = folder / facts["run"] / name, name == "spoilt"
                    yield Footage(shown, path, times_s, np.array(motion), polarized, spoilt)

        def lazily(frames: Callable[[], Iterable[Frame]]) -> Iterator[Frame]:
            yield from frames()

        # All of a timed recording is described, so that a change of its labels costs nothing.
        if timed := [example for example in examples if example.timed]:
            yield from load(timed, None, (cropped(frame, recording.box) for frame in whole()))
        reader = SpanReader(whole)
        for example in (example for example in examples if not example.timed):
            span = example.start_s, example.end_s
            yield from load([example], span, lazily(reader.frames(example)))

    def _write_runs(
        self,
        frames: Iterable[Frame],
        held: Callable[[Iterator[Frame]], Iterator[Frame]],
        spoil: bool,
        folder: Path,
    ) -> None:
        for number, run in enumerate(runs(frames, self.fps)):
            (own := folder / f"{number:08}").mkdir()
            self._write(held(run), spoil, own)

    def _write(self, frames: Iterator[Frame], spoil: bool, folder: Path) -> None:
        first = next(frames)
        # Lossy compression distorts polarization, in a way that no camera would.
        polarized = first.layout is not Layout.INTENSITY and not first.lossy
        network = self.pretrained.network if self.pretrained else None
        reduction = Reduction(network.size if network else SIZE)
        spoiler = made_up.Spoiler(int(first.reduced(reduction).sum()), polarized)
        writers = {
            name: _Writer(folder / name, polarized, self.describers, network)
            for name in ("clean", "spoilt")[: 1 + spoil]
        }
        times_s = []
        for frame in chain([first], frames):
            keep_reserve()
            times_s.append(frame.time_s)
            planes = frame.reduced(reduction)
            for name, writer in writers.items():
                writer.add(spoiler.spoil(planes) if name == "spoilt" else planes)
        for writer in writers.values():
            writer.submit()
        motion = {name: writer.finish() for name, writer in writers.items()}
        facts = {"times_s": times_s, "motion": motion, "polarized": polarized}
        facts |= {"run": folder.name, "usable": times_s[-1] > times_s[0]}
        (folder / "facts.json").write_text(json.dumps(facts))


class _Writer:
    """Writes one copy of the footage in order, while its next runs are being described."""

    def __init__(
        self, path: Path, polarized: bool, describers: Describers, network: Network | None
    ) -> None:
        self._path, self._polarized, self._describers = path, polarized, describers
        self._stream = NetworkStream(network) if network else None
        self._before, self._run = deque[Reduced](maxlen=PAIRS), list[Reduced]()
        self._pending, self._motion = deque[Future[list[Places]]](), list[float]()

    def add(self, frame: Reduced) -> None:
        if self._stream:
            with self._path.with_suffix(_NETWORK_SUFFIX).open("ab") as file:
                file.write(self._stream.update(frame).tobytes())
        self._run.append(descriptors.resized(frame))
        if len(self._run) == _RUN_FRAMES:
            self.submit()
            self._collect(leaving=_RUNS_AHEAD)

    def submit(self) -> None:
        run, self._run = self._run, []
        self._pending.append(self._describers.submit((list(self._before), run, self._polarized)))
        self._before.extend(run)

    def finish(self) -> list[float]:
        """Returns how much moved in each frame."""
        self._collect(leaving=0)
        return self._motion

    def _collect(self, leaving: int) -> None:
        with self._path.open("ab") as file:
            while len(self._pending) > leaving:
                for places in self._pending.popleft().result():
                    file.writelines(part.tobytes() for part in places)
                    self._motion.append(float(motion_of(places.weights)))


@cache
def _record(polarized: bool) -> np.dtype[Any]:
    each = (kind_count(polarized), PLACES)
    return np.dtype(
        [
            ("descriptors", "u1", (*each, LENGTH)),
            ("weights", "f4", each),
            ("cells", "u1", (*each, 2)),
        ]
    )
