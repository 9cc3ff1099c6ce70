"""A model's scores along a recording, on which any event rules can be tried."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polaract.clips.sampling import unbroken
from polaract.evaluation.event_measures import Found, Truth
from polaract.event_rules import Rule
from polaract.labels.examples import Example
from polaract.pipeline.detector import EventDetector


class _ScoredWindow(NamedTuple):
    time_s: float
    scores: dict[str, float]


@dataclass(frozen=True)
class Timeline:
    examples: Sequence[Example]  # What truly happened.
    labels: Sequence[str]
    times_s: NDArray[np.floating]  # (N,), rising: the time of each window's last frame.
    scores: NDArray[np.floating]  # (N, labels)

    @cached_property
    def truth(self) -> Truth:
        return Truth(self.examples)

    def events(self, rules: Mapping[str, Rule]) -> list[Found]:
        """What the pipeline's detector makes of the scores."""
        events, lag_s = [], max((rule.start_lag_s for rule in rules.values()), default=0)
        for run in self._runs:
            detector = EventDetector(rules, max(run[0].time_s - lag_s, 0))
            for time_s, scores in run:
                events += detector.update(scores, time_s)
            events += detector.finish("the scores ended")
        return [Found.of(event) for event in events if event.phase == "end"]

    @cached_property
    def _runs(self) -> list[list[_ScoredWindow]]:
        scores = (dict(zip(self.labels, row, strict=True)) for row in self.scores.tolist())
        windows, steps_s = map(_ScoredWindow, self.times_s.tolist(), scores), np.diff(self.times_s)
        rate = 1 / np.median(steps_s[steps_s > 0]) if steps_s.any() else 1
        return list(map(list, unbroken(windows, rate)))
