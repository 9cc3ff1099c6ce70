"""Which frames of an example make a window."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from polaract.clips.sampling import centre_indices, even_indices
from polaract.errors import ClipError
from polaract.recognizers.bundle import Sampling
from polaract_exporter.data.examples import Example


@dataclass(frozen=True)
class Stretch:
    """An example among its file's cached frames. Windows are positions in `times_s`."""

    times_s: NDArray[np.float64]
    action: range
    context: range  # The action and the frames around it, up to the next one of another label.

    @classmethod
    def of(
        cls,
        example: Example,
        same_file: list[Example],
        indices: NDArray[np.int64],
        times_s: NDArray[np.float64],
    ) -> "Stretch":
        def positions(span: range | None) -> range:
            ends = np.searchsorted(indices, [span.start, span.stop]) if span else (0, len(indices))
            return range(*map(int, ends))

        action = positions(example.span)
        if not action:
            raise ClipError(f"{example.name}: the range is too short, or after the last frame")
        others = [positions(e.span) for e in same_file if e.label != example.label]
        start = max(
            (min(o.stop, action.start) for o in others if o.start < action.start), default=0
        )
        stops = (max(o.start, action.stop) for o in others if o.stop > action.stop)
        return cls(times_s, action, range(start, min(stops, default=len(indices))))

    def fixed(self, sampling: Sampling, frames: int, fps: float) -> list[NDArray[np.int64]]:
        """The windows that the service would judge the clip by; of sliding ones, a few."""
        if sampling == "even":
            return [self.action.start + np.array(even_indices(len(self.action), frames))]
        run = self._run(0, 1 / fps)
        if sampling == "centre" or len(run) <= frames:
            return [run[centre_indices(len(run), frames)]]
        starts = even_indices(len(run) - frames + 1, min(len(run) // frames + 1, 8))
        return [run[start : start + frames] for start in starts]

    def random(self, rng: np.random.Generator, frames: int, fps: float) -> NDArray[np.int64]:
        """Posted, a short action repeats. Live, it happens once, anywhere in the window."""
        period_s = rng.uniform(0.9, 1.1) / fps
        run = self._run(rng.uniform(0, 0.5), period_s)
        if len(run) >= frames:
            return run[rng.integers(len(run) - frames + 1) :][:frames]
        if rng.random() < 0.5:
            return run[(rng.integers(len(run)) + np.arange(frames)) % len(run)]
        steps = np.arange(frames) - rng.integers(frames - len(run) + 1)
        return self._nearest(self.times_s[run[0]] + steps * period_s, self.context)

    def _run(self, phase: float, period_s: float) -> NDArray[np.int64]:
        start_s, end_s = self.times_s[[self.action.start, self.action.stop - 1]]
        count = int((end_s - start_s) / period_s + 1.25)
        return self._nearest(start_s + (phase + np.arange(count)) * period_s, self.action)

    def _nearest(self, moments_s: NDArray[np.floating], among: range) -> NDArray[np.int64]:
        """Beyond either end the picture stands still."""
        times_s = self.times_s[among.start : among.stop]
        halfway_s = (times_s[1:] + times_s[:-1]) / 2
        return among.start + np.searchsorted(halfway_s, moments_s - 1e-6)
