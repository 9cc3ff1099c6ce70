"""Which frames make a training window. They are picked by the Sampler that serving uses."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from polaract.clips.sampling import Sampler, centre_indices, even_indices, sample
from polaract.errors import ClipError
from polaract.learning.examples import Example, Recording, by_recording, runs_of
from polaract.recognizers.bundle import Sampling
from polaract.schemas import NO_ACTION

Positions: TypeAlias = NDArray[np.int64]
"""Places among a recording's cached frames."""

MOST_FIXED_WINDOWS = 8


class _Moment(NamedTuple):
    position: int
    time_s: float


class WindowCutter:
    """The times of a recording's cached frames, and the windows that a model takes of them."""

    def __init__(self, times_s: NDArray[np.float64], frames: int, fps: float) -> None:
        self.times_s, self.frames, self.fps = times_s, frames, fps
        self.window_s = (frames - 1) / fps

    def unbroken(self, positions: range) -> list[range]:
        """The parts between gaps. No window spans one."""
        sampler, starts = Sampler[_Moment](self.fps), [positions.start]
        for moment in self._moments(positions):
            if sampler.follows_gap(moment):
                starts.append(moment.position)
                sampler.reset()
            sampler.update(moment)
        return [range(*ends) for ends in pairwise([*starts, positions.stop])]

    def sampled(self, positions: range, speed: float = 1, most: int | None = None) -> Positions:
        picked = islice(sample(self._moments(positions), self.fps / speed), most)
        return np.array([moment.position for moment in picked], np.int64)

    def ending_at(self, end: int, among: range, speed: float = 1) -> Positions:
        """A window that ends near `end`. Beyond `among` the picture stands still."""
        start_s = self.times_s[end] - speed * self.window_s
        return self.starting_at(start_s, among, speed)

    def starting_at(self, start_s: float, among: range, speed: float = 1) -> Positions:
        first = int(np.searchsorted(self.times_s, start_s - 0.25 / self.fps))
        first = min(max(first, among.start), among.stop - 1)
        early = round((self.times_s[first] - start_s) * self.fps / speed)
        before = min(max(early, 0), self.frames - 1)
        picked = self.sampled(range(first, among.stop), speed, self.frames - before)
        return np.pad(picked, (before, self.frames - before - len(picked)), "edge")

    def _moments(self, positions: range) -> Iterator[_Moment]:
        return (_Moment(position, float(self.times_s[position])) for position in positions)


@dataclass(frozen=True)
class ClipWindows:
    """Of an example that counts as a cut clip."""

    cutter: WindowCutter
    action: range
    context: range  # The action and the unlabelled frames around it.

    @classmethod
    def of(cls, example: Example, others: Sequence[Example], cutter: WindowCutter) -> "ClipWindows":
        """The context stops at `others`, and at gaps."""
        if not (own := example.positions(cutter.times_s)):
            raise ClipError(f"{example.name} is too short for a rate of {cutter.fps:g} fps")
        action = max(cutter.unbroken(own), key=len)
        if len(action) == 1 < len(own):
            raise ClipError(f"{example.name}: its frames are too far apart for {cutter.fps:g} fps")
        start_s = max((e.end_s for e in others if e.start_s < example.start_s), default=-math.inf)
        end_s = min((e.start_s for e in others if e.end_s > example.end_s), default=math.inf)
        reach_s = 1.2 * cutter.window_s
        start_s, end_s = (
            max(start_s, example.start_s - reach_s),
            min(end_s, example.end_s + reach_s),
        )
        start, stop = np.searchsorted(cutter.times_s, [start_s - 1e-4, end_s - 1e-4])
        around = cutter.unbroken(range(min(start, action.start), max(stop, action.stop)))
        return cls(cutter, action, next(part for part in around if action.start in part))

    def fixed(self, sampling: Sampling) -> list[Positions]:
        """The windows that the service would classify the clip by; of sliding ones, a few."""
        frames = self.cutter.frames
        if sampling == "even":
            return [self.action.start + np.array(even_indices(len(self.action), frames))]
        run = self.cutter.sampled(self.action)
        if sampling == "centre" or len(run) <= frames:
            return [run[centre_indices(len(run), frames)]]
        count = min(len(run) // frames + 1, MOST_FIXED_WINDOWS)
        return [run[start:][:frames] for start in even_indices(len(run) - frames + 1, count)]

    def random(self, rng: np.random.Generator) -> Positions:
        """A short action is either looped, as in a posted clip, or placed once, as on a camera."""
        cutter, frames, speed = self.cutter, self.cutter.frames, rng.uniform(0.9, 1.1)
        start_s, end_s = cutter.times_s[[self.action.start, self.action.stop - 1]]
        if (spare_s := end_s - start_s - speed * cutter.window_s) >= 0:
            return cutter.starting_at(start_s + rng.uniform(0, spare_s), self.action, speed)
        if rng.random() < 0.5:
            run = cutter.sampled(self.action, speed)
            return run[(rng.integers(len(run)) + np.arange(frames)) % len(run)]
        return cutter.starting_at(start_s + rng.uniform(spare_s, 0), self.context, speed)


@dataclass(frozen=True)
class TimedWindows:
    """The windows of a camera that have an example's label, each given by its last frame."""

    cutter: WindowCutter
    ends: Positions
    edges: Positions  # Those of them that hold part of another example too.
    parts: list[range]  # The unbroken, labelled stretches in which they lie.

    def fixed(self, sampling: Sampling) -> list[Positions]:
        count = min(len(self.ends) // 3 + 1, MOST_FIXED_WINDOWS)
        return [self._window(end, 1) for end in self.ends[even_indices(len(self.ends), count)]]

    def random(self, rng: np.random.Generator) -> Positions:
        """Starts and ends decide an event's times, so they get at least half of the turns."""
        ends = self.edges if len(self.edges) and rng.random() < 0.5 else self.ends
        return self._window(rng.choice(ends), rng.uniform(0.9, 1.1))

    def _window(self, end: int, speed: float) -> Positions:
        part = self.parts[bisect_right(self.parts, end, key=lambda part: part.start) - 1]
        return self.cutter.ending_at(end, range(part.start, end + 1), speed)


Windows: TypeAlias = ClipWindows | TimedWindows


def windows_of(
    examples: Sequence[Example],
    everything: Sequence[Example],
    cutters: Mapping[Recording, WindowCutter],
    sliding: bool = True,
) -> dict[Example, Windows]:
    """Each example's windows. None of them reaches into the rest of `everything`.

    A pause is left out if each window of it holds most of an action.
    """
    found: dict[Example, Windows] = {}
    for run in runs_of(example for example in examples if example.timed and sliding):
        found |= _timed_windows(run, cutters[run[0].recording])
    own, same_file = set(examples), by_recording(everything)
    for example in examples:
        if example not in found and not (example.timed and example.label == NO_ACTION and sliding):
            cutter = cutters[example.recording]
            if example.kind == "between" and not example.positions(cutter.times_s):
                continue
            near = same_file.get(example.recording, [])
            others = [e for e in near if e not in own or e.label != example.label]
            found[example] = ClipWindows.of(example, others, cutter)
    return {example: found[example] for example in examples if example in found}


def _timed_windows(run: list[Example], cutter: WindowCutter) -> dict[Example, Windows]:
    """A window has an action's label if it holds half of the action, or is half full of it."""
    first, last = (example.positions(cutter.times_s) for example in (run[0], run[-1]))
    if first.start >= last.stop:
        return {}
    parts, window_s = cutter.unbroken(range(first.start, last.stop)), cutter.frames / cutter.fps
    whole_s = (cutter.times_s[part.start] + cutter.window_s - 1e-3 for part in parts)
    starts = (
        max(np.searchsorted(cutter.times_s, s), p.start)
        for s, p in zip(whole_s, parts, strict=True)
    )
    ends = np.concatenate(
        [np.arange(start, p.stop) for start, p in zip(starts, parts, strict=True)]
    )
    ends_s = cutter.times_s[ends] + 1 / cutter.fps

    owners, best, mixed = np.full(len(ends), -1), np.zeros(len(ends)), np.zeros(len(ends), bool)
    for number, example in enumerate(run):
        near = slice(*np.searchsorted(ends_s, [example.start_s, example.end_s + window_s]))
        held_s = ends_s[near].clip(max=example.end_s) - (ends_s[near] - window_s).clip(
            example.start_s
        )
        share = held_s / min(example.length_s, window_s)
        # An action's claim beats any pause's. Among equal shares, the later action wins.
        claim = held_s / window_s / 4 if example.label == NO_ACTION else share * (share >= 0.5)
        wins = (claim > 0) & (claim >= best[near] - 1e-6)
        owners[near][wins], best[near][wins] = number, claim[wins]
        mixed[near] |= held_s < window_s - 1e-3
    masks = ((example, owners == number) for number, example in enumerate(run))
    return {e: TimedWindows(cutter, ends[m], ends[m & mixed], parts) for e, m in masks if m.any()}
