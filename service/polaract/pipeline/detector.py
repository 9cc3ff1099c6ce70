"""From a run of scores to events, each with its action's own start and end."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from polaract.event_rules import Rule
from polaract.schemas import Event, Phase

UPDATE_EVERY_S = 2.0
ACTION_ENDED = "the action ended"

_VAGUE_S = 0.5  # So far an event's start or end may be off.
_SLACK_S = 0.002  # Containers round times to milliseconds.


@dataclass
class _Action:
    """A label whose score is up. It is a candidate until it is announced."""

    start_s: float
    rose_s: float
    last_high_s: float  # When its score was last high enough.
    score: float
    from_first: bool  # Whether it has been up since the run's first scores.
    announced_s: float | None = None
    reported_s: float = 0


class EventDetector:
    """Follows one unbroken run of scores. Each label has its own state, so events can overlap.

    `rules` come from `event_rules.resolve`, and `start_s` is the time of the run's first frame.
    """

    def __init__(
        self, rules: Mapping[str, Rule], start_s: float = 0, zone: str | None = None
    ) -> None:
        self._rules, self._start_s, self._zone = rules, start_s, zone
        self._smoothing = {label: r.smoothing_s for label, r in rules.items() if r.smoothing_s}
        self._actions: dict[str, _Action] = {}
        self._ended_s: dict[str, float] = {}
        self._scores: dict[str, float] = {}
        self._doubted_s: dict[str, float] = {}  # When each doubt last held.
        self._time_s = self._frame_s = start_s
        self._real = False  # Whether any scores were of a window without padding.

    @property
    def idle(self) -> bool:
        """Whether no event is open, and none is about to start."""
        return not self._actions

    def update(self, scores: Mapping[str, float], time_s: float) -> list[Event]:
        """Takes the scores of the window whose last frame is at `time_s`."""
        self._frame_s, self._real = time_s, True
        self._follow(scores, time_s, may_begin=True)
        return self._report(ACTION_ENDED)

    def doubt(self, word: str, time_s: float) -> None:
        """Says that the frame at that time is doubtful. The events of that time will tell of it."""
        self._doubted_s[word] = time_s

    def warm_up(self, scores: Mapping[str, float], time_s: float) -> None:
        """Takes scores from before the first whole window. They only set events' start times."""
        self._frame_s = time_s
        self._follow(scores, time_s, may_begin=True)

    def wind_down(self, scores: Mapping[str, float], time_s: float, reason: str) -> list[Event]:
        """Takes scores from after the last frame. They settle what has begun, and begin nothing."""
        self._follow(scores, time_s, may_begin=False)
        return self._report(reason)

    def finish(self, reason: str) -> list[Event]:
        """Ends the open events. One whose score is still up lasted to the last frame."""
        events = []
        for label, action in self._actions.items():
            # A short run may have had one prediction only, which then stands for all of it.
            long_enough = self._frame_s - self._start_s >= self._rules[label].min_duration_s
            if action.announced_s is None and action.from_first and long_enough and self._real:
                action.announced_s = self._frame_s
                events.append(self._event(label, action, "start"))
            if action.announced_s is not None:
                action.last_high_s = (
                    math.inf if action.last_high_s == self._time_s else action.last_high_s
                )
                events.append(self._event(label, action, "end", reason))
        self._actions.clear()
        return events

    def _follow(self, scores: Mapping[str, float], time_s: float, may_begin: bool) -> None:
        is_first = not self._scores
        self._scores = scores = self._smoothed(scores, time_s - self._time_s)
        self._time_s, best = time_s, max(scores, key=scores.__getitem__)
        for label, action in list(self._actions.items()):
            rule, score = self._rules[label], scores[label]
            if action.announced_s is None and (label != best or score < rule.start_score):
                del self._actions[label]
            elif score >= rule.end_score:
                action.last_high_s, action.score = time_s, max(action.score, score)
        is_new = may_begin and best in self._rules and best not in self._actions
        if is_new and scores[best] >= self._rules[best].start_score:
            # A score that is up from the first may have risen at any earlier time.
            lag_s = math.inf if is_first else self._rules[best].start_lag_s
            earliest_s = self._ended_s.get(best, self._start_s)
            start_s = max(time_s - lag_s, earliest_s)
            self._actions[best] = _Action(start_s, time_s, time_s, scores[best], is_first)

    def _smoothed(self, scores: Mapping[str, float], elapsed_s: float) -> dict[str, float]:
        """An exponential average, which delays as much as a plain one over `smoothing_s`."""
        smoothed = dict(scores)
        for label, smoothing_s in self._smoothing.items() if self._scores else ():
            kept = math.exp(-2 * elapsed_s / smoothing_s)
            smoothed[label] += kept * (self._scores[label] - scores[label])
        return smoothed

    def _report(self, reason: str) -> list[Event]:
        ends, others, now_s = [], [], self._time_s
        for label, action in list(self._actions.items()):
            rule = self._rules[label]
            if action.announced_s is None:
                if now_s - action.rose_s >= rule.min_duration_s - _SLACK_S:
                    action.announced_s, action.reported_s = self._frame_s, now_s
                    others.append(self._event(label, action, "start"))
            elif self._scores[label] >= rule.end_score:
                if now_s - action.reported_s >= UPDATE_EVERY_S and now_s == self._frame_s:
                    action.reported_s = now_s
                    others.append(self._event(label, action, "update"))
            elif now_s - action.last_high_s >= rule.end_after_s - _SLACK_S:
                ends.append(self._event(label, self._actions.pop(label), "end", reason))
                self._ended_s[label] = ends[-1].end_s
        return ends + others

    def _event(self, label: str, action: _Action, phase: Phase, reason: str | None = None) -> Event:
        rule = self._rules[label]
        # A score that was up only briefly would put the end before the start.
        shortest_s = min(rule.start_lag_s, action.last_high_s - action.rose_s)
        end_s = min(
            max(action.last_high_s - rule.end_lag_s, action.start_s + shortest_s), self._frame_s
        )
        if reason and end_s < self._frame_s - _VAGUE_S:
            reason = ACTION_ENDED
        return Event(
            phase=phase,
            label=label,
            zone=self._zone,
            score=action.score,
            start_s=round(action.start_s, 3),
            end_s=round(end_s, 3),
            announced_s=round(action.announced_s or 0, 3),
            reason=reason,
            doubts=[
                x for x, time_s in self._doubted_s.items() if time_s > action.start_s + _VAGUE_S
            ],
        )
