"""Sharing a machine that is too slow for all its zones, whatever their models. Time is passed in.

A streaming model can't leave a frame out without warming up again, so zones that all fell behind
together would never predict. Instead as many run as keep up, and the others wait for their turn.
"""

import math
import threading
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass
from statistics import fmean

# A turn starts with a window of warming up, so a short one would be mostly waste.
TURN_WINDOWS, SHORTEST_TURN_S = 10, 12.0

_CALM_S, _LATE_S, _VERY_LATE_S = 0.1, 0.35, 0.5
_PATIENCE_S = 0.25  # One stall, from which a zone catches up, is no overload.
_CHANGE_EVERY_S, _SETTLING_S = 0.1, 1.0
_SILENT_S = 5.0  # A zone that hasn't asked for so long has lost its camera.


@dataclass
class _Turn:
    asked_s: float
    began_s: float
    heard_s: float
    lag_s: float = 0
    late_since_s: float = math.inf


class LoadShedder:
    def __init__(self) -> None:
        self._running: dict[Hashable, _Turn] = {}  # The oldest first.
        self._waiting = OrderedDict[Hashable, float]()  # Since when.
        self._windows_s: dict[Hashable, float] = {}
        self._used_s: dict[Hashable, float] = {}  # Of turns that were interrupted.
        self._next_look_s = self._shed_s = -math.inf
        self._room = math.inf  # How many zones keep up: a few less than last fell behind.
        self._lock = threading.Lock()

    def grants(self, zone: Hashable, window_s: float, lag_s: float, now_s: float) -> bool:
        """Returns whether the zone's model may read a frame that is `lag_s` behind."""
        with self._lock:
            self._windows_s[zone] = window_s
            if turn := self._running.get(zone):
                turn.heard_s, turn.lag_s = now_s, lag_s
                turn.late_since_s = min(turn.late_since_s, now_s) if lag_s > _LATE_S else math.inf
                if now_s - turn.late_since_s > _PATIENCE_S:
                    self._shed(now_s)
            elif self._waiting:
                self._waiting.setdefault(zone, now_s)
            else:
                self._running[zone] = _Turn(now_s, now_s, now_s)
            if self._waiting:
                self._move_up(now_s)
            return zone in self._running

    def leave(self, zone: Hashable) -> None:
        with self._lock:
            for members in (self._running, self._waiting, self._windows_s, self._used_s):
                members.pop(zone, None)

    @property
    def _turn_s(self) -> float:
        """The same for all, so that all get the same share of the time."""
        return max(TURN_WINDOWS * max(self._windows_s.values()), SHORTEST_TURN_S)

    def _shed(self, now_s: float) -> None:
        """Pauses a fifth of the running zones: those whose turn is over, and then the newest.

        The newest go to the front of the queue. The rest get a second to catch up, unless they are
        very late, since each pause wastes a warm-up.
        """
        if now_s - self._shed_s < _CHANGE_EVERY_S:
            return
        self._forget_silent(now_s)
        if now_s - self._shed_s > _SETTLING_S:
            # Only a repeated overload lowers the limit. A single one may have been a stall.
            again = self._waiting or now_s - self._shed_s < self._turn_s
            self._room = int(0.95 * (len(self._running) - 0.5)) if again else math.inf
        elif fmean(turn.lag_s for turn in self._running.values()) < _VERY_LATE_S:
            return
        self._shed_s, self._next_look_s = now_s, now_s + _SETTLING_S
        for _ in range(math.ceil((len(self._running) - 1) / 5)):
            if not self._end_a_turn(now_s):
                zone, turn = self._running.popitem()
                self._waiting[zone], self._used_s[zone] = turn.asked_s, now_s - turn.began_s
                self._waiting.move_to_end(zone, last=False)

    def _end_a_turn(self, now_s: float) -> bool:
        oldest = next(iter(self._running), None)
        if oldest is None or now_s - self._running[oldest].began_s < self._turn_s:
            return False
        del self._running[oldest]
        self._waiting[oldest] = now_s
        return True

    def _move_up(self, now_s: float) -> None:
        """Admits one if it has waited a while and another's turn is over, or if all keep up."""
        waited_s = now_s - next(iter(self._waiting.values()))
        if waited_s > self._turn_s / 3 and self._end_a_turn(now_s):
            self._admit(now_s)
        elif now_s > self._next_look_s:
            self._next_look_s = now_s + _CHANGE_EVERY_S
            self._forget_silent(now_s)
            # Each zone too many ends in lost warm-ups, so more are tried slowly at first. Then
            # ever faster, since whatever slowed the machine may have ended.
            room = max(self._room, 1) + ((now_s - self._shed_s) / (self._turn_s / 3)) ** 3
            calm = all(turn.lag_s < _CALM_S for turn in self._running.values())
            if calm and len(self._running) + 1 <= room:
                self._admit(now_s)

    def _admit(self, now_s: float) -> None:
        zone, asked_s = self._waiting.popitem(last=False)
        self._running[zone] = _Turn(asked_s, now_s - self._used_s.pop(zone, 0), now_s)

    def _forget_silent(self, now_s: float) -> None:
        since_s = now_s - _SILENT_S
        self._running = {z: turn for z, turn in self._running.items() if turn.heard_s > since_s}
