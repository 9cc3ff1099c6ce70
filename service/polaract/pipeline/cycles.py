"""Checking settled events against a procedure: was each cycle of the job done right?"""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from enum import Enum
from itertools import count, pairwise
from statistics import median

from polaract.pipeline.readings import Arrival, Draft, Reading, extended
from polaract.pipeline.sightings import Sightings
from polaract.procedure import MOST_STEPS, Procedure, coming
from polaract.schemas import Cycle, CycleFault, CycleResult, CycleStep, Event, Idle, Phase

_CLEAR = 1.0  # A reading that costs this much more than the best is no rival to it.
_SHORT_PAUSE_S = 2.0  # After no more than this, the same action is the same step.
_HELD_S = 10.0  # A whole cycle waits so long for a step too many, unless the next one begins.
_LEAD_S = 5.0  # How far before a first step a missing one is looked for.


class _End(Enum):
    NEXT_BEGAN, TIMED_OUT, CUT_OFF = range(3)


class CycleChecker:
    """Follows one zone. It knows the time only from what it is told."""

    def __init__(
        self, procedure: Procedure, labels: Iterable[str], zone: str | None = None
    ) -> None:
        self._slots, self._timeout_s = procedure.slots(labels), procedure.timeout_s
        self._zone, self._ids = zone, count(1)
        self._idle_s, self._quiet_s = procedure.idle_s, 0.0  # The latter is of time that was seen.
        self._seen = Sightings(slot.label for slot in self._slots)
        self.resume(None)

    @property
    def labels(self) -> Collection[str]:
        return self._seen.lengths_s.keys()

    def resume(self, cycle: Cycle | None) -> None:
        """Forgets the run so far, and goes on with a cycle that was told before.

        What was unsure about that stays so.
        """
        self._readings = [Reading(0, (), Draft(self._slots))]
        self._last: CycleStep | None = None
        self._closed_s = -math.inf  # When the last step of the last cycle ended.
        self._told, self._waited_s = cycle, math.inf  # The open cycle's last message.
        self._seen.forget()
        if cycle and cycle.reason:
            self._seen.blind(cycle.start_s - _LEAD_S, cycle.end_s, "the cycle was interrupted")
        for step in cycle.steps if cycle else ():
            self._read(step)
        if cycle and cycle.faults:  # What was sure stays so too.
            cost, closed, draft = self._readings[0]
            sure = {fault.step for fault in cycle.faults}
            kept = {n: why for n, why in draft.excuses.items() if self._slots[n].label not in sure}
            self._readings = [Reading(cost, closed, replace(draft, excuses=kept))]

    def scores(self, scores: Mapping[str, float], time_s: float) -> None:
        """Takes the model's scores of the moment at that time."""
        self._seen.scores(scores, time_s)

    def blind(self, start_s: float, end_s: float, reason: str) -> None:
        """Says that nothing was seen in that time."""
        self._seen.blind(start_s, end_s, reason)
        self._waited_s = end_s

    def doubt(self, start_s: float, end_s: float, reason: str) -> None:
        """Says that the picture may have shown nothing then. It may as well have been idle."""
        self._seen.blind(start_s, end_s, reason)

    def event(self, event: Event) -> list[Cycle | Idle]:
        """Takes an event's `end`."""
        if event.withdrawn or event.label not in self.labels:
            return []
        messages, seconds = self.wait(event.start_s), round(event.end_s - event.start_s, 3)
        self._seen.lengths_s[event.label].append(seconds)
        self._read(CycleStep(**vars(event), seconds=seconds))
        self._quiet_s, self._waited_s = 0, event.end_s
        while (best := self._readings[0]).closed and self._is_decided(best):
            messages += self._end_first()
        if len(best.draft.done) > 2 * MOST_STEPS:  # A cycle that never ends.
            return [*messages, *self._close(event.end_s, _End.TIMED_OUT)]
        return messages if best.closed else [*messages, self._running()]

    def decide(self, time_s: float) -> list[Cycle]:
        """The frames stop then. It takes the likeliest reading, so that every step is told."""
        rested = self._last and time_s - self._last.end_s > _SHORT_PAUSE_S
        if rested and not self._readings[0].draft.ahead:
            return self._close(time_s, _End.TIMED_OUT)
        ends = [message for _ in self._readings[0].closed for message in self._end_first()]
        return ends and [*ends, self._running()]

    def wait(self, time_s: float) -> list[Cycle | Idle]:
        """Says that every event which starts before that time has been given."""
        messages: list[Cycle | Idle] = []
        pause_s = time_s - self._last.end_s if self._last else 0
        if pause_s >= self._timeout_s or (pause_s >= _HELD_S and not self._readings[0].draft.ahead):
            messages += self._close(time_s, _End.TIMED_OUT)
        if time_s > self._waited_s:
            before_s, self._quiet_s = self._quiet_s, self._quiet_s + time_s - self._waited_s
            if before_s < self._idle_s <= self._quiet_s:
                messages.append(Idle(zone=self._zone, since_s=round(self._waited_s - before_s, 3)))
            self._waited_s = time_s
        return messages

    def finish(self, time_s: float, reason: str) -> list[Cycle | Idle]:
        """The frames ended then. It can then take another run."""
        messages = self.wait(time_s)
        self._seen.blind(time_s, math.inf, reason)
        messages += self._close(math.inf, _End.CUT_OFF)
        self.resume(None)
        self._quiet_s = 0
        return messages

    def _read(self, step: CycleStep) -> None:
        last, self._last = self._last, step
        start_s = last.end_s if last else step.start_s - _LEAD_S
        earliest_s = max(step.start_s - self._timeout_s, self._closed_s)
        if not last and self._seen.blindness(earliest_s, step.start_s):  # It may have begun then.
            start_s = earliest_s
        possible = self._seen.possible(start_s, step.start_s, filter(None, (last, step)))
        resumes = last is not None and self._is_split(last, step)
        self._readings = extended(self._readings, Arrival(step, possible, resumes))

    def _is_split(self, first: CycleStep, second: CycleStep) -> bool:
        """Whether a pause may have split one step: it is short, or the two parts are."""
        if first.label != second.label:
            return False
        if self._seen.blindness(first.end_s, second.start_s):
            return True
        least_s = max(slot.step.min_s for slot in self._slots if slot.label == first.label)
        earlier_s = list(self._seen.lengths_s[first.label])[:-2]
        together = len(earlier_s) > 2 and first.seconds + second.seconds < 1.4 * median(earlier_s)
        return second.start_s - first.end_s <= _SHORT_PAUSE_S or first.seconds < least_s or together

    def _rivals(self) -> list[Reading]:
        return [x for x in self._readings if x.cost < self._readings[0].cost + _CLEAR]

    def _is_decided(self, best: Reading) -> bool:
        """Whether its first cycle is over: no rival differs, or the next one is well under way."""
        done = best.draft.done
        under_way = len(done) > 1 and all(x.in_order and x.slot is not None for x in done)
        agreed = all(x.closed[:1] == best.closed[:1] for x in self._rivals())
        return agreed or len(best.closed) > 1 or (under_way and not best.draft.skipped)

    def _end_first(self) -> list[Cycle]:
        first = self._readings[0].closed[0]
        kept = (x for x in self._readings if x.closed[:1] == (first,))
        self._readings = [x._replace(closed=x.closed[1:]) for x in kept]
        return self._ended(first, _End.NEXT_BEGAN)

    def _close(self, time_s: float, how: _End) -> list[Cycle]:
        if not (last := self._last):
            return []
        _, closed, draft = self._readings[0]
        self._readings, self._last = [Reading(0, (), Draft(self._slots))], None
        self._closed_s = last.end_s
        draft = draft.after_pause(self._seen.possible(last.end_s, time_s, [last]), math.inf)
        messages = [message for each in closed for message in self._ended(each, _End.NEXT_BEGAN)]
        return messages + self._ended(draft, how)

    def _running(self) -> Cycle:
        """A fault is told once every likely reading has one."""
        draft, firsts = self._readings[0].draft, ((*x.closed, x.draft)[0] for x in self._rivals())
        certain = all(self._faults(each, each.skipped, running=True)[0] for each in firsts)
        faults, doubts = self._faults(draft, draft.skipped, running=True)
        phase: Phase = "update" if self._told else "start"
        self._told = self._cycle(phase, draft, faults if certain else [], doubts)
        return self._told

    def _ended(self, draft: Draft, how: _End) -> list[Cycle]:
        rest = draft.lacking[len(draft.skipped) :]
        # Only a last step can be forgotten. More than that, and the job was given up.
        given_up = how is not _End.NEXT_BEGAN and len(rest) > 1
        faults, doubts = self._faults(draft, draft.skipped if given_up else draft.lacking)
        if given_up and rest[0] in draft.excuses:
            doubts.append(draft.excuses[rest[0]])
        elif given_up:
            faults.append(CycleFault(step=self._slots[rest[0]].label, kind="abandoned"))
        needed = (
            x for x in draft.done if x.slot is not None and not self._slots[x.slot].step.optional
        )
        if not any(self._seen.is_clear(each.step) for each in needed):
            faults, doubts = [], [*doubts, "no step of the job was seen clearly"]
        messages = [] if self._told else [self._cycle("start", draft, [], [])]
        self._told = self._told or messages[0]
        messages.append(self._cycle("end", draft, faults, doubts))
        self._told = None
        return messages

    def _faults(
        self, draft: Draft, missing: list[int], running: bool = False
    ) -> tuple[list[CycleFault], list[str]]:
        """What is surely wrong, and what may be. While it runs, its last step may be resumed."""
        faults, doubts = [], []
        for done in draft.done:
            label, seconds = done.step.label, done.step.seconds
            slot = None if done.slot is None else self._slots[done.slot]
            if slot and slot.label != label:
                doubts.append(f"{slot.label} may have been taken for {label}")
                continue
            if not (slot and done.in_order) and not self._seen.is_clear(done.step):
                doubts.append(f"{label} may have been done at the wrong time")
            elif not (slot and done.in_order):
                faults.append(CycleFault(step=label, kind="out_of_order" if slot else "repeated"))
            if slot and seconds > (slot.step.max_s or math.inf):
                faults.append(CycleFault(step=label, kind="too_long"))
            elif slot and seconds < slot.step.min_s:
                if cut := self._seen.blindness(done.step.start_s - 0.5, done.step.end_s + 0.5):
                    doubts.append(f"{label} may have been cut off, as {cut}")
                elif not (running and done is draft.done[-1]):
                    faults.append(CycleFault(step=label, kind="too_short"))
        for a, b in pairwise(each.step for each in draft.done if each.in_order):
            if a.label == b.label and self._seen.is_fragment(a) and self._seen.is_fragment(b):
                doubts.append(f"{a.label} may have been interrupted, and not done again")
        for number in missing:
            if number in draft.excuses:
                doubts.append(draft.excuses[number])
            else:
                faults.append(CycleFault(step=self._slots[number].label, kind="missed"))
        if (blindness := self._seen.blindness(*draft.span_s)) and blindness not in str(doubts):
            doubts.append(blindness)
        return faults, doubts

    def _cycle(
        self, phase: Phase, draft: Draft, faults: list[CycleFault], doubts: list[str]
    ) -> Cycle:
        (start_s, end_s), ended = draft.span_s, phase == "end"
        unless_faulty: CycleResult | None = ("unsure" if doubts else "ok") if ended else None
        return Cycle(
            id=self._told.id if self._told else next(self._ids),
            phase=phase,
            zone=self._zone,
            start_s=start_s,
            end_s=end_s,
            result="fault" if faults else unless_faulty,
            steps=[each.step for each in draft.done],
            faults=faults,
            next=[] if ended else coming(draft.ahead),
            reason="; ".join(dict.fromkeys(doubts)) or None,
        )
