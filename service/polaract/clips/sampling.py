"""Choosing frames by their timestamps, at a model's rate."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby, islice
from typing import Generic, Protocol, TypeVar

GAP_PERIODS = 3

# Containers round times to milliseconds. Without slack that would decide ties at random.
_SLACK_S = 0.0011


class Timed(Protocol):
    @property
    def time_s(self) -> float: ...


T = TypeVar("T", bound=Timed)


def is_gap(interval_s: float, fps: float) -> bool:
    return interval_s > GAP_PERIODS / fps + _SLACK_S


class Sampler(Generic[T]):
    """Picks the nearest frame for each moment. Moments start at the first frame.

    A frame is given out without waiting for the next where the shortest of the recent intervals
    shows that the next can't be nearer.
    """

    def __init__(self, fps: float) -> None:
        self._fps, self._period_s = fps, 1 / fps
        self.reset()

    def reset(self) -> None:
        self._last: T | None = None
        self._start_s = 0.0
        self._moments = 0
        self._intervals_s: deque[float] = deque(maxlen=16)

    def follows_gap(self, frame: T) -> bool:
        return self._last is not None and is_gap(frame.time_s - self._last.time_s, self._fps)

    def update(self, frame: T) -> list[T]:
        last, self._last = self._last, frame
        if last is None:
            self._start_s, self._moments = frame.time_s, 1
            return [frame]
        self._intervals_s.append(frame.time_s - last.time_s)
        shortest_s = min(self._intervals_s)
        slack_s = min(_SLACK_S, shortest_s / 8)
        halfway_s = (last.time_s + frame.time_s) / 2 + slack_s
        reach_s = frame.time_s + min(shortest_s, self._period_s) / 2 + slack_s
        picked = []
        while (moment_s := self._start_s + self._moments * self._period_s) <= reach_s:
            picked.append(last if moment_s <= halfway_s else frame)
            self._moments += 1
        return picked


def unbroken(frames: Iterable[T], fps: float) -> Iterator[Iterator[T]]:
    """All the frames, split where that rate has a gap. Each run must be read before the next."""
    last_s, gaps = math.inf, 0

    def gaps_before(frame: T) -> int:
        nonlocal last_s, gaps
        last_s, gaps = frame.time_s, gaps + is_gap(frame.time_s - last_s, fps)
        return gaps

    return (run for _, run in groupby(frames, gaps_before))


def picked(run: Iterable[T], fps: float) -> Iterator[T]:
    """An unbroken run's frames at that rate."""
    return chain.from_iterable(map(Sampler[T](fps).update, run))


def runs(frames: Iterable[T], fps: float) -> Iterator[Iterator[T]]:
    return (picked(run, fps) for run in unbroken(frames, fps))


def sample(frames: Iterable[T], fps: float) -> Iterator[T]:
    """The frames at that rate. A gap stays a gap, and isn't filled with repeats."""
    return chain.from_iterable(runs(frames, fps))


def longest_run(read: Callable[[], Iterable[T]], fps: float) -> Callable[[], Iterator[T]]:
    """Reads a clip once, and returns a function that reads its longest run at that rate."""
    lengths = [sum(1 for _ in run) for run in runs(read(), fps)]
    place = lengths.index(max(lengths)) if lengths else 0
    return lambda: next(islice(runs(read(), fps), place, None), iter(()))


def even_indices(length: int, count: int) -> list[int]:
    """The middles of `count` equal parts."""
    return [(2 * part + 1) * length // (2 * count) for part in range(count)]


def centre_indices(length: int, count: int) -> list[int]:
    """The middle of a long run, or a short one repeated cyclically."""
    return [(max(length - count, 0) // 2 + step) % length for step in range(count)]
