"""Choosing what suits the labelled actions: the sampling rate, and the event rules."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from statistics import fmean, median, median_low
from typing import NamedTuple

import numpy as np

from polaract.evaluation.event_measures import Found, Truth, outcomes_of, rates
from polaract.evaluation.timeline import Timeline
from polaract.event_rules import EventRules, Rule
from polaract.labels.examples import Example
from polaract.schemas import RESERVED_LABELS

_LONGEST_SCALE_S = 10.0  # A longer action needs no longer waits than one of this length.
_TIE = 0.01  # Of F1, or else what one missed or false event costs.


def action_lengths_s(examples: Iterable[Example]) -> dict[str, float]:
    """Each action's median length. Where it has timed rows, only they count."""
    groups = defaultdict(list)
    for example in examples:
        if example.label not in RESERVED_LABELS:
            groups[example.label].append(example)
    return {
        label: median(e.length_s for e in [e for e in group if e.timed] or group)
        for label, group in groups.items()
    }


def typical_length_s(examples: Sequence[Example]) -> float:
    return median_low(action_lengths_s(examples).values() or [e.length_s for e in examples])


def choose_fps(
    examples: Sequence[Example], frames: int, least: float = 4.5, most: float = 30
) -> float:
    """About the rate at which `frames` frames span a typical action.

    It is the recordings' own rate divided by a whole number, so that motion is sampled evenly.
    """
    own = median_low(example.fps for example in examples)
    wanted = min(max(frames / typical_length_s(examples), least), most)
    choices = [own / step for step in {max(int(own / wanted), 1), int(own / wanted) + 1}]
    allowed = [fps for fps in choices if fps <= 1.01 * most] or choices
    return round(min(allowed, key=lambda fps: abs(math.log(fps / wanted))), 2)


def shortest_clip_s(examples: Sequence[Example], window_s: float) -> float:
    """Half of a short action or of the window. Less than that, the model has never been shown."""
    lengths_s = [e.length_s for e in examples if e.label not in RESERVED_LABELS] or [window_s]
    return max(round(min(float(np.quantile(lengths_s, 0.05)), window_s) / 2, 2), 0.01)


def rules_for_clips(examples: Sequence[Example], window_s: float) -> EventRules:
    """Rules from lengths alone, for when there are no timed rows to try them on.

    A score is taken to be up while the window holds half of the action, or is half full of it.
    """
    seen_s = {label: min(x, window_s) for label, x in action_lengths_s(examples).items()}
    shortest_s, usual = min(seen_s.values(), default=window_s), Rule()
    return EventRules(
        min_duration_s=round(min(0.2 * shortest_s, usual.min_duration_s), 2),
        end_after_s=round(min(0.3 * shortest_s, usual.end_after_s), 2),
        labels={
            label: Rule(start_lag_s=round(x / 2, 2), end_lag_s=round(window_s - x / 2, 2))
            for label, x in seen_s.items()
            if x < 0.9 * window_s
        },
    )


class _RuleChoice(NamedTuple):
    """Durations are shares of an action's length, and `end` is a share of the start score."""

    smoothing: float = 0
    min_duration: float = 0.15
    end_after: float = 0.2
    start_score: float = 0.6
    end: float = 0.7


_CANDIDATES = {
    "smoothing": (0, 0.15, 0.35, 0.7),
    "min_duration": (0, 0.07, 0.15, 0.3, 0.5),
    "end_after": (0.07, 0.2, 0.4, 0.8),
    "start_score": (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9),
    "end": (0.4, 0.7, 1),
}


def fit_rules(
    timelines: Sequence[Timeline], window_s: float, least_wait_s: float = 0
) -> EventRules | None:
    """The rules with the best event F1 on held-out scores, as the mean over the three overlaps.

    Settings are tried one at a time. Among equals it takes the least smoothing and a short wait,
    which announce earliest, and otherwise the middle of what works, which is safest on new footage.
    It returns None if no rules find any action.
    """
    examples = [example for timeline in timelines for example in timeline.examples]
    if not (lengths_s := action_lengths_s(examples)):
        return None
    usual_s = typical_length_s(examples)
    actions = [label for label in timelines[0].labels if label not in RESERVED_LABELS]
    scales_s = {label: min(lengths_s.get(label, usual_s), _LONGEST_SCALE_S) for label in actions}

    @cache
    def tried(choice: _RuleChoice) -> tuple[float, EventRules]:
        return _tried(choice, scales_s, timelines, window_s, least_wait_s)

    choice, tie = _RuleChoice(), max(_TIE, 0.55 / sum(len(x.truth.actions) for x in timelines))
    for _ in range(2):
        for name, values in _CANDIDATES.items():
            f1s = {value: tried(choice._replace(**{name: value}))[0] for value in values}
            equals = [value for value in values if f1s[value] >= max(f1s.values()) - tie]
            # One step inside the shortest wait that works leaves room for a longer false alarm.
            places = {"smoothing": 0, "min_duration": min(1, len(equals) - 1)}
            places["end_after"] = len(equals) // 2
            choice = choice._replace(**{name: equals[places.get(name, (len(equals) - 1) // 2)]})
    f1, rules = tried(choice)
    return rules if f1 else None


def _tried(
    choice: _RuleChoice,
    scales_s: dict[str, float],
    timelines: Sequence[Timeline],
    window_s: float,
    least_wait_s: float,
) -> tuple[float, EventRules]:
    shared = {
        "start_score": choice.start_score,
        "end_score": round(choice.end * choice.start_score, 2),
        "smoothing_s": round(choice.smoothing * min(scales_s.values()), 2),
    }
    own = {
        label: {
            "min_duration_s": max(round(choice.min_duration * scale_s, 2), least_wait_s),
            "end_after_s": round(choice.end_after * scale_s, 2),
        }
        for label, scale_s in scales_s.items()
    }
    without_lags = {label: Rule(**shared, **values) for label, values in own.items()}
    raw = [(timeline.truth, timeline.events(without_lags)) for timeline in timelines]
    lags_s = _lags_s(raw, own, window_s + shared["smoothing_s"])

    def dated(event: Found) -> Found:
        start_lag_s, end_lag_s = lags_s[event.label]
        start_s = event.start_s - start_lag_s
        return Found(event.label, start_s, max(event.end_s - end_lag_s, start_s))

    outcomes = outcomes_of((truth, list(map(dated, events))) for truth, events in raw)
    rules = {x: Rule(**own[x], start_lag_s=lags_s[x][0], end_lag_s=lags_s[x][1]) for x in own}
    return fmean(rates(x)["f1"] for x in outcomes), EventRules(**shared, labels=rules)


def _lags_s(
    raw: list[tuple[Truth, list[Found]]], labels: Iterable[str], reach_s: float
) -> dict[str, tuple[float, float]]:
    """How long after its start and its end each action's score rises and falls, as medians."""
    lags_s = defaultdict(list)
    for truth, events in raw:
        for label in {event.label for event in events}:
            actions = [action for action in truth.actions if action.label == label]
            starts_s, up = [action.start_s for action in actions], defaultdict(list)
            for event in (event for event in events if event.label == label):
                # The latest action to have started, by the middle of the event.
                place = bisect_right(starts_s, (event.start_s + event.end_s) / 2) - 1
                if place >= 0 and event.start_s <= actions[place].end_s + reach_s:
                    up[place].append(event)
            for place, own in up.items():
                action = actions[place]
                lags_s[label].append(
                    (own[0].start_s - action.start_s, own[-1].end_s - action.end_s)
                )
    everyone = [pair for pairs in lags_s.values() for pair in pairs] or [(reach_s / 2, reach_s / 2)]

    def medians(pairs: list[tuple[float, float]]) -> tuple[float, float]:
        start_s, end_s = (
            round(min(max(median(x), 0), reach_s), 2) for x in zip(*pairs, strict=True)
        )
        return start_s, end_s

    # All labels' median counts as one more case, which steadies a label that has few.
    pooled = medians(everyone)
    return {label: medians([*lags_s[label], pooled]) for label in labels}
