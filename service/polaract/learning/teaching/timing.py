"""A taught model's time scales: its rate, its windows, its delay and its event rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polaract.event_rules import EventRules
from polaract.learning.examples import Example, by_recording
from polaract.learning.rule_fitting import Timeline, choose_fps, typical_length_s
from polaract.learning.splits import Split
from polaract.learning.teaching.footage import Encoder, Footage
from polaract.learning.teaching.samples import chunks
from polaract.learning.teaching.unknown import Calibration
from polaract.recognizers.taught import features
from polaract.recognizers.taught.features import Window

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
    reach: int  # How many earlier frames a network sees from each frame.

    @classmethod
    def of(cls, examples: Sequence[Example], fps: float | None, reach: int = 0) -> "Timing":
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
        return cls(fps, scale_s, windows, delays, reach)

    @property
    def span_s(self) -> float:
        return (self.windows[-1][1] + self.reach) / self.fps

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
            min_duration_s=max(round(0.15 * self.scale_s, 2), self._least_wait_s),
            end_after_s=round(0.2 * self.scale_s, 2),
            smoothing_s=smoothing_s,
            start_lag_s=lag_s,
            end_lag_s=lag_s,
        )

    def steadied(self, fitted: EventRules) -> EventRules:
        """Waits out a glimpse of something else, even if the recordings had none to show it."""
        labels = {
            label: rule.model_copy(
                update={"min_duration_s": max(rule.min_duration_s, self._least_wait_s)}
            )
            for label, rule in fitted.labels.items()
        }
        return fitted.model_copy(update={"labels": labels})

    @property
    def _least_wait_s(self) -> float:
        return round(min(_GLIMPSE_S, 0.25 * self.scale_s), 2)


def held_out_timelines(
    footage: Sequence[Footage],
    encoder: Encoder,
    method: features.Method,
    heads: Sequence[tuple[Split, NDArray[Any]]],
    calibration: Calibration,
) -> list[Timeline]:
    """The timed recordings' scores, each frame's from the weights of the fold that holds it out."""
    weights, timelines = features.window_weights(method.windows), []
    held = [by_recording(e for e in fold.validation if e.timed) for fold, _ in heads]
    matrices = [head.reshape(len(head), -1) for _, head in heads]
    for each in (each for each in footage if each.timed and not each.spoilt):
        recording = each.examples[0].recording
        parts = [[e for e in x.get(recording, []) if each.positions(e)] for x in held]
        fold_of = np.full(len(each), -1)
        for fold, part in enumerate(parts):
            for example in part:
                fold_of[each.positions(example)] = fold
        if not len(frames := np.flatnonzero(fold_of >= 0)):
            continue
        scores = []
        for start, vectors in chunks(each, encoder, span := weights.shape[1]):
            for frame in frames[(frames >= start) & (frames <= start + len(vectors) - span)]:
                pooled = features.pooled(weights, vectors[frame - start :][:span])
                row = features.normalised(pooled, method.faint).ravel()
                scores.append(matrices[fold_of[frame]] @ row)
        probabilities = calibration.probabilities(np.array(scores))
        examples = [example for part in parts for example in part]
        timelines.append(Timeline(examples, each.times_s[frames], probabilities))
    return timelines
