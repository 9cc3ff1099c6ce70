"""Sliding a window over a camera's picked frames. It knows no model by name."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from polaract.live.reports import Pick
from polaract.live.ring import Ring
from polaract.live.turns import Turns
from polaract.polarization.reduce import Reduced
from polaract.recognizers.recognizer import Recognizer, Verdict

BACKLOG_S = 0.8


@dataclass(frozen=True)
class Window:
    first: Pick
    last: Pick
    verdict: Verdict
    took_s: float  # The model's time since its last window.


def ring_for(recognizer: Recognizer) -> Ring:
    """Room for a short backlog, and for the frames that come while a dear verdict is made."""
    card = recognizer.card
    room = 2 * recognizer.hop if card.streams else card.frames
    return Ring(card.reduction, math.ceil(BACKLOG_S * card.fps) + room)


def turns_for(recognizer: Recognizer) -> Turns:
    """For all its cameras together. Frames usually wait while a dear verdict is made."""
    return Turns(recognizer.card.frames, (recognizer.hop - 1) / recognizer.card.fps)


class Scheduler:
    def __init__(
        self, recognizer: Recognizer, ring: Ring, turns: Turns, on_frame: Callable[[Reduced], None]
    ) -> None:
        self._recognizer, self._ring, self._on_frame = recognizer, ring, on_frame
        self._turns = turns
        self._length = recognizer.card.frames
        self._window: deque[Pick] = deque(maxlen=self._length)
        self.skipped = self.unread = 0
        self.reset()

    def reset(self) -> None:
        """After a gap. No window spans missing time."""
        self._due_in, self._busy_s = self._length, 0.0
        self._window.clear()
        self._turns.leave(self)

    def update(self, picks: list[Pick]) -> Iterator[Window]:
        """Each frame enters the stream once. A model that can't stream judges only the newest."""
        card = self._recognizer.card
        first_needed = 0 if card.streams else len(picks) - self._length
        for position, pick in enumerate(picks):
            self._due_in, start_s = self._due_in - 1, time.monotonic()
            if card.streams and not self._turns.grants(self, start_s - pick.received_s, start_s):
                self.unread += position >= first_needed
                self._window.clear()
            elif position >= first_needed:
                if (frame := self._ring.read(pick.number)) is None:
                    first_needed = len(picks) - 1
                    self.unread += max(first_needed - position, 1)
                    self._window.clear()
                else:
                    if not self._window:
                        self._stream = self._recognizer.stream()
                    self._stream.update(frame)
                    self._on_frame(frame)
                    self._window.append(pick)
            due = self._due_in <= 0 and not (card.streams and self._due_in % self._recognizer.hop)
            if due and (card.streams or pick is picks[-1]) and len(self._window) == self._length:
                verdict = self._stream.verdict()
                yield Window(
                    self._window[0], pick, verdict, self._busy_s + time.monotonic() - start_s
                )
                self._busy_s = 0.0
            else:
                self.skipped += due
                self._busy_s += (time.monotonic() - start_s) * (self._due_in < self._recognizer.hop)
