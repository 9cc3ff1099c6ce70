"""Sharing a machine that is too slow for all the cameras of a streaming model. Time is passed in.

Such a model can't leave a frame out without warming up again, so cameras that all fell behind
together would never predict. Instead as many run as keep up, and the others wait for their turn.
"""

import math
import threading
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass

TURN_WINDOWS = 3
_CALM_S, _LATE_S = 0.1, 0.35
_PATIENCE_S = 0.25  # One stall, from which a camera catches up, is no overload.
_CHANGE_EVERY_S, _SETTLING_S = 0.1, 1.0
_FORGOTTEN_S = 3.0  # A camera that is lost while it lags holds nobody up for longer.


@dataclass
class _Turn:
    frames: int = 0
    late_since_s: float = math.inf
    busy_until_s: float = -math.inf


class Turns:
    def __init__(self, window_frames: int, usual_wait_s: float) -> None:
        self._turn_frames, self._usual_wait_s = TURN_WINDOWS * window_frames, usual_wait_s
        self._running: dict[Hashable, _Turn] = {}
        self._waiting: deque[Hashable] = deque()
        self._next_look_s = self._shed_s = -math.inf
        self._lock = threading.Lock()

    def grants(self, camera: Hashable, waited_s: float, now_s: float) -> bool:
        """Whether the model may read a frame of the camera that has waited so long."""
        with self._lock:
            if turn := self._running.get(camera):
                self._judge(camera, turn, waited_s - self._usual_wait_s, now_s)
            elif not self._waiting:
                self._running[camera] = _Turn()
            elif camera not in self._waiting:
                self._waiting.append(camera)
            if self._waiting and now_s > self._next_look_s:
                self._next_look_s = now_s + _CHANGE_EVERY_S
                if all(turn.busy_until_s < now_s for turn in self._running.values()):
                    self._running[self._waiting.popleft()] = _Turn()
            return camera in self._running

    def leave(self, camera: Hashable) -> None:
        with self._lock:
            self._running.pop(camera, None)
            if camera in self._waiting:
                self._waiting.remove(camera)

    def _judge(self, camera: Hashable, turn: _Turn, lag_s: float, now_s: float) -> None:
        turn.frames += 1
        turn.late_since_s = min(turn.late_since_s, now_s) if lag_s > _LATE_S else math.inf
        turn.busy_until_s = now_s + _FORGOTTEN_S if lag_s > _CALM_S else -math.inf
        if self._waiting and turn.frames > self._turn_frames:
            del self._running[camera]
            self._waiting.append(camera)
            self._running[self._waiting.popleft()] = _Turn()
        elif now_s - turn.late_since_s > _PATIENCE_S and now_s - self._shed_s > _CHANGE_EVERY_S:
            # The newest go, and stay first in line. A turn that has begun to pay is not cut short.
            self._shed_s, self._next_look_s = now_s, now_s + _SETTLING_S
            for _ in range(math.ceil((len(self._running) - 1) / 5)):
                self._waiting.appendleft(self._running.popitem()[0])
