"""Measures of events: how well those that were found agree with the labelled actions.

Overlap is intersection over union, in time. Each true action takes at most one event of its label,
the best overlaps first. An event without a partner is false, unless most of it lies in time that
isn't labelled.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from statistics import median
from typing import Any, NamedTuple

from polaract.labels.examples import Example
from polaract.schemas import RESERVED_LABELS, Event

OVERLAPS = (0.1, 0.25, 0.5)


class Found(NamedTuple):
    """What the measures need of an event."""

    label: str
    start_s: float
    end_s: float
    announced_s: float = 0
    score: float = 1

    @classmethod
    def of(cls, event: Event) -> "Found":
        return cls(event.label, event.start_s, event.end_s, event.announced_s, event.score)


class Match(NamedTuple):
    overlap: float
    action: Example
    event: Found


@dataclass(frozen=True)
class Outcome:
    matches: list[Match]
    missed: list[Example]
    false: list[Found]


class Truth:
    """The labelled time of one recording, from examples that don't overlap."""

    def __init__(self, examples: Iterable[Example]) -> None:
        self.examples = sorted(examples, key=lambda example: example.start_s)
        self.actions = [e for e in self.examples if e.label not in RESERVED_LABELS]
        self._starts_s = [example.start_s for example in self.examples]
        self._labelled_s = [0.0, *accumulate(example.length_s for example in self.examples)]

    @property
    def labelled_s(self) -> float:
        return self._labelled_s[-1]

    def compare(self, events: Sequence[Found], overlaps: Iterable[float]) -> list[Outcome]:
        """An outcome for each least overlap."""
        pairs: dict[int, tuple[float, int]] = {}  # By action: the overlap, and the event.
        taken = set()
        for overlap, action, event in sorted(self._candidates(events), key=lambda x: -x[0]):
            if action not in pairs and event not in taken:
                pairs[action] = overlap, event
                taken.add(event)
        counted = [self._is_labelled(event) for event in events]
        outcomes = []
        for least in overlaps:
            kept = {a: pair for a, pair in sorted(pairs.items()) if pair[0] >= least - 1e-9}
            taken = {event for _, event in kept.values()}
            outcomes.append(
                Outcome(
                    [Match(x, self.examples[a], events[e]) for a, (x, e) in kept.items()],
                    [self.examples[a] for a in self._action_places if a not in kept],
                    [x for e, x in enumerate(events) if counted[e] and e not in taken],
                )
            )
        return outcomes

    @cached_property
    def _action_places(self) -> list[int]:
        return [n for n, e in enumerate(self.examples) if e.label not in RESERVED_LABELS]

    def _candidates(self, events: Sequence[Found]) -> Iterator[tuple[float, int, int]]:
        for number, event in enumerate(events):
            first = max(bisect_right(self._starts_s, event.start_s) - 1, 0)
            for place in range(first, bisect_left(self._starts_s, event.end_s)):
                action = self.examples[place]
                shared_s = min(action.end_s, event.end_s) - max(action.start_s, event.start_s)
                if action.label == event.label and shared_s > 0:
                    union_s = action.length_s + event.end_s - event.start_s - shared_s
                    yield shared_s / union_s, place, number

    def _is_labelled(self, event: Found) -> bool:
        start_s, end_s = event.start_s - 1e-3, event.end_s + 1e-3  # An event can have no length.
        return self._labelled_until(end_s) - self._labelled_until(start_s) >= (end_s - start_s) / 2

    def _labelled_until(self, time_s: float) -> float:
        if (place := bisect_right(self._starts_s, time_s) - 1) < 0:
            return 0
        example = self.examples[place]
        return self._labelled_s[place] + min(time_s, example.end_s) - example.start_s


def outcomes_of(recordings: Iterable[tuple[Truth, Sequence[Found]]]) -> list[Outcome]:
    """All the recordings' together, for each of OVERLAPS."""
    totals = [Outcome([], [], []) for _ in OVERLAPS]
    for truth, events in recordings:
        for total, outcome in zip(totals, truth.compare(events, OVERLAPS), strict=True):
            total.matches.extend(outcome.matches)
            total.missed.extend(outcome.missed)
            total.false.extend(outcome.false)
    return totals


def rates(outcome: Outcome) -> dict[str, float]:
    right, missed, false = len(outcome.matches), len(outcome.missed), len(outcome.false)
    return {
        "precision": right / max(right + false, 1),
        "recall": right / max(right + missed, 1),
        "f1": 2 * right / max(2 * right + missed + false, 1),
    }


def event_measures(recordings: Sequence[tuple[Truth, Sequence[Found]]]) -> dict[str, Any]:
    """The figures of all labels together, and under `labels` those of each.

    False events, errors and delays are counted at the least of the overlaps. Errors and delays
    are medians, and a delay runs from the action's true start to its announcement.
    """
    outcomes = outcomes_of(recordings)
    hours = sum(truth.labelled_s for truth, _ in recordings) / 3600
    labels = {e.label for truth, _ in recordings for e in truth.actions}
    labels |= {event.label for event in outcomes[0].false}
    by_label = {x: _figures([_of_label(o, x) for o in outcomes], hours) for x in sorted(labels)}
    return {"hours": hours, **_figures(outcomes, hours), "labels": by_label}


def _of_label(outcome: Outcome, label: str) -> Outcome:
    return Outcome(
        [match for match in outcome.matches if match.event.label == label],
        [action for action in outcome.missed if action.label == label],
        [event for event in outcome.false if event.label == label],
    )


def _figures(outcomes: list[Outcome], hours: float) -> dict[str, Any]:
    loosest = outcomes[0]
    seconds = {
        "start_error_s": [abs(e.start_s - a.start_s) for _, a, e in loosest.matches],
        "end_error_s": [abs(e.end_s - a.end_s) for _, a, e in loosest.matches],
        "delay_s": [e.announced_s - a.start_s for _, a, e in loosest.matches],
    }
    return {
        "true": len(loosest.matches) + len(loosest.missed),
        "found": len(loosest.matches) + len(loosest.false),
        "overlaps": {str(x): rates(o) for x, o in zip(OVERLAPS, outcomes, strict=True)},
        "false_per_hour": len(loosest.false) / hours,
        **{name: round(median(x), 3) if x else None for name, x in seconds.items()},
    }
