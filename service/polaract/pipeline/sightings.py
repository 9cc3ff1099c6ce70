"""What a zone's model saw beside its events, and so whether a step may have been done unseen."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from statistics import median

from polaract.schemas import UNKNOWN, CycleStep

GLIMPSE = 0.25  # A score.
# How long a glimpse, or any unexplained motion, must last: as shares of the step's usual time.
GLIMPSED, MOVED = 0.2, 0.7
_SURE, _FRAGMENT = 0.7, 0.5  # A score, and a share of the usual time.
_ROUNDING_S = 0.002
_MOST_SPANS, _LENGTHS_KEPT = 500, 15


class Sightings:
    def __init__(self, labels: Iterable[str]) -> None:
        self.lengths_s = {label: deque[float](maxlen=_LENGTHS_KEPT) for label in labels}
        self.forget()

    def forget(self) -> None:
        """All but how long the steps take."""
        self._time_s = -math.inf
        self._spans_s = defaultdict[str, deque[list[float]]](lambda: deque(maxlen=_MOST_SPANS))
        self._blind = deque[tuple[float, float, str]](maxlen=_MOST_SPANS)

    def scores(self, scores: Mapping[str, float], time_s: float) -> None:
        """Takes the model's scores of the moment at that time."""
        seen = [label for label in self.lengths_s if scores[label] >= GLIMPSE]
        for label in seen or [UNKNOWN] * (max(scores, key=scores.__getitem__) == UNKNOWN):
            spans = self._spans_s[label]
            if spans and spans[-1][1] == self._time_s:
                spans[-1][1] = time_s
            else:
                spans.append([time_s, time_s])
        self._time_s = time_s

    def blind(self, start_s: float, end_s: float, reason: str) -> None:
        """Says that nothing was seen in that time."""
        if self._blind and self._blind[-1][1:] == (start_s, reason):
            start_s = self._blind.pop()[0]
        self._blind.append((start_s, end_s, reason))
        self._time_s = -math.inf

    def blindness(self, start_s: float, end_s: float) -> str | None:
        start_s, end_s = start_s + _ROUNDING_S, end_s - _ROUNDING_S
        return next((why for a, b, why in self._blind if a < end_s and b > start_s), None)

    def possible(self, start_s: float, end_s: float, beside: Iterable[CycleStep]) -> dict[str, str]:
        """The steps that may lie in a pause, or have been taken for one beside it, and why."""
        if blindness := self.blindness(start_s, end_s):
            return {label: f"{label} wasn't seen, as {blindness}" for label in self.lengths_s}
        found, others = {}, list(beside)
        # A step's scores rise before its event and linger after it, and that is no other motion.
        moved_s = sum(
            max(min(end_s, b) - max(start_s, a), 0)
            for label, spans in self._spans_s.items()
            for a, b in spans
            if b > start_s
            and not any(x.label == label and a <= x.end_s and x.start_s <= b for x in others)
        )
        for label in self.lengths_s:
            usual_s = self._usual_s(label)
            within_s = [
                self._seconds(label, x.start_s, x.end_s) for x in others if x.label != label
            ]
            if max([self._seconds(label, start_s, end_s), *within_s]) >= GLIMPSED * usual_s:
                found[label] = f"{label} may have been done, as the model glimpsed it"
            elif moved_s >= MOVED * usual_s:
                found[label] = f"{label} may have been done, as something unknown moved then"
        return found

    def is_clear(self, step: CycleStep) -> bool:
        """Whether it surely was done. A fragment of a step is often the start of another."""
        return step.score >= _SURE and not self.is_fragment(step)

    def is_fragment(self, step: CycleStep) -> bool:
        return step.seconds < _FRAGMENT * self._usual_s(step.label)

    def _usual_s(self, label: str) -> float:
        """Of a step that hasn't been seen yet, that of the others."""
        others = [seconds for lengths in self.lengths_s.values() for seconds in lengths]
        return max(median(self.lengths_s[label] or others or [0]), 0.5)

    def _seconds(self, label: str, start_s: float, end_s: float) -> float:
        return sum(max(min(end_s, b) - max(start_s, a), 0) for a, b in self._spans_s[label])
