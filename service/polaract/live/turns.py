"""Sharing a machine that is too slow for all the cameras of a streaming model. Time is passed in.

Such a model can't leave a frame out without warming up again, so cameras that all fell behind
together would never predict. Instead as many run as keep up, and the others wait for their turn.
"""

import math
import threading
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass

TURN_WINDOWS = 3
_CALM_S, _LATE_S = 0.1, 0.35
_PATIENCE_S = 0.25  # One stall, from which a camera catches up, is no overload.
_CHANGE_EVERY_S, _SETTLING_S = 0.1, 1.0


@dataclass
class _Turn:
    asked_s: float
    began_s: float
    heard_s: float
    lag_s: float = 0
    late_since_s: float = math.inf


class Turns:
    def __init__(self, window_s: float, usual_wait_s: float) -> None:
        self._window_s, self._usual_wait_s = window_s, usual_wait_s
        self._running: dict[Hashable, _Turn] = {}  # The oldest first.
        self._waiting = OrderedDict[Hashable, float]()  # Since when.
        self._next_look_s = self._shed_s = -math.inf
        self._lock = threading.Lock()

    def grants(self, camera: Hashable, waited_s: float, now_s: float) -> bool:
        """Whether the model may read a frame of the camera that has waited so long."""
        with self._lock:
            if turn := self._running.get(camera):
                turn.heard_s, turn.lag_s = now_s, waited_s - self._usual_wait_s
                late = turn.lag_s > _LATE_S
                turn.late_since_s = min(turn.late_since_s, now_s) if late else math.inf
                if now_s - turn.late_since_s > _PATIENCE_S:
                    self._shed(now_s)
            elif self._waiting:
                self._waiting.setdefault(camera, now_s)
            else:
                self._running[camera] = _Turn(now_s, now_s, now_s)
            if self._waiting:
                self._move_up(now_s)
            return camera in self._running

    def leave(self, camera: Hashable) -> None:
        with self._lock:
            self._running.pop(camera, None)
            self._waiting.pop(camera, None)

    def _shed(self, now_s: float) -> None:
        """Those whose turn is over go first. Then the newest, which stay first in line."""
        if now_s - self._shed_s < _CHANGE_EVERY_S:
            return
        self._shed_s, self._next_look_s = now_s, now_s + _SETTLING_S
        self._forget_lost(now_s)
        for _ in range(math.ceil((len(self._running) - 1) / 5)):
            if not self._end_a_turn(now_s):
                camera, turn = self._running.popitem()
                self._waiting[camera] = turn.asked_s
                self._waiting.move_to_end(camera, last=False)

    def _end_a_turn(self, now_s: float) -> bool:
        oldest = next(iter(self._running), None)
        if oldest is None or now_s - self._running[oldest].began_s < TURN_WINDOWS * self._window_s:
            return False
        del self._running[oldest]
        self._waiting[oldest] = now_s
        return True

    def _move_up(self, now_s: float) -> None:
        """One comes in if it has waited a window and another's turn is over, or if all keep up."""
        if now_s - next(iter(self._waiting.values())) > self._window_s and self._end_a_turn(now_s):
            self._admit(now_s)
        elif now_s > self._next_look_s:
            self._next_look_s = now_s + _CHANGE_EVERY_S
            self._forget_lost(now_s)
            if all(turn.lag_s < _CALM_S for turn in self._running.values()):
                self._admit(now_s)

    def _admit(self, now_s: float) -> None:
        camera, asked_s = self._waiting.popitem(last=False)
        self._running[camera] = _Turn(asked_s, now_s, now_s)

    def _forget_lost(self, now_s: float) -> None:
        since_s = now_s - self._window_s
        self._running = {c: turn for c, turn in self._running.items() if turn.heard_s > since_s}
