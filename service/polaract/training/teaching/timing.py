"""A taught model's time scales: its rate, its windows, its delay and its event rules."""

from collections.abc import Sequence
from dataclasses import dataclass

from polaract.event_rules import EventRules
from polaract.features.pooling import Window
from polaract.labels.examples import Example
from polaract.training.rules import choose_fps, typical_length_s

# From how long ago to how long ago, and the weight in the kernel. What lies far back counts less,
# or the model would learn the order of the actions in place of their look.
_WINDOWS = [(0, 0.3, 1.0), (0, 0.9, 1.0), (0, 2.2, 1.0), (2.2, 4.5, 0.5), (4.5, 9, 0.3)]
_DELAYS = (0, 0.12, 0.25, 0.4)  # Of an action's length.
_LONGEST_SCALE_S, _GLIMPSE_S = 6.0, 0.2
_FRAMES_AN_ACTION, _LEAST_FPS, _MOST_FPS = 10, 12.5, 25


@dataclass(frozen=True)
class Timing:
    """What validation may choose from. Windows and delays are in frames."""

    fps: float
    scale_s: float  # A typical action's length.
    windows: list[Window]
    delays: list[int]

    @classmethod
    def of(cls, examples: Sequence[Example], fps: float | None) -> "Timing":
        fps = fps or choose_fps(examples, _FRAMES_AN_ACTION, _LEAST_FPS, _MOST_FPS)
        scale_s = min(typical_length_s(examples), _LONGEST_SCALE_S)
        # A cut clip doesn't show what came before its action.
        reach_s = max((2.5 if any(e.timed for e in examples) else 1) * scale_s, _WINDOWS[1][1])
        windows = [
            (round(start_s * fps), max(round(end_s * fps), round(start_s * fps) + 2))
            for start_s, end_s, _ in _WINDOWS
            if end_s <= reach_s
        ]
        delays = sorted({round(share * scale_s * fps) for share in _DELAYS})
        return cls(fps, scale_s, windows, delays)

    @property
    def least_wait_s(self) -> float:
        """Waits out a glimpse of something else, even if the recordings had none to show it."""
        return round(min(_GLIMPSE_S, 0.25 * self.scale_s), 2)

    def candidates(self) -> list[tuple[float, ...]]:
        """Weights of the windows: first the two shortest, and then ever more."""
        weights = [weight for _, _, weight in _WINDOWS[: len(self.windows)]]
        counts = range(2, len(weights) + 1)
        return [(*weights[:count], *[0.0] * (len(weights) - count)) for count in counts]

    def rules(self, delay: int) -> EventRules:
        """From the actions' length alone, for when no true times are there to try rules on."""
        smoothing_s = round(0.2 * self.scale_s, 2)
        lag_s = round((delay + self.windows[0][1] / 2) / self.fps + smoothing_s / 2, 2)
        return EventRules(
            start_score=0.6,
            end_score=0.35,
            min_duration_s=max(round(0.15 * self.scale_s, 2), self.least_wait_s),
            end_after_s=round(0.2 * self.scale_s, 2),
            smoothing_s=smoothing_s,
            start_lag_s=lag_s,
            end_lag_s=lag_s,
        )
