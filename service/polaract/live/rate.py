"""How often something has happened of late."""

from collections import deque


class Rate:
    def __init__(self) -> None:
        self._times_s: deque[float] = deque(maxlen=16)

    def update(self, time_s: float) -> None:
        self._times_s.append(time_s)

    def reset(self) -> None:
        self._times_s.clear()

    @property
    def per_s(self) -> float:
        """0 until there are three to go by."""
        times_s = tuple(self._times_s)
        span_s = times_s[-1] - times_s[0] if len(times_s) > 2 else 0
        return (len(times_s) - 1) / span_s if span_s > 0 else 0
