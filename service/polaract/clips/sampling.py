"""Choosing frames by their timestamps, at a model's rate."""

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


class Sampler(Generic[T]):
    """Picks the nearest frame for each moment. Moments start at the first frame.

    A frame is given out without waiting for the next where the shortest of the recent intervals
    shows that the next can't be nearer.
    """

    def __init__(self, fps: float) -> None:
        self._period_s = 1 / fps
        self.reset()

    def reset(self) -> None:
        self._last: T | None = None
        self._start_s = 0.0
        self._moments = 0
        self._intervals_s: deque[float] = deque(maxlen=16)

    def follows_gap(self, frame: T) -> bool:
        limit_s = GAP_PERIODS * self._period_s + _SLACK_S
        return self._last is not None and frame.time_s - self._last.time_s > limit_s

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


def runs(frames: Iterable[T], fps: float) -> Iterator[Iterator[T]]:
    """The frames at that rate, in unbroken runs. Each run must be read before the next."""

    def numbered() -> Iterator[tuple[int, T]]:
        sampler, gaps = Sampler[T](fps), 0
        for frame in frames:
            if sampler.follows_gap(frame):
                sampler.reset()
                gaps += 1
            yield from ((gaps, picked) for picked in sampler.update(frame))

    for _, run in groupby(numbered(), key=lambda pair: pair[0]):
        yield (frame for _, frame in run)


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
