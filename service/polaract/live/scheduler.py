"""Sliding a window over a camera's picked frames. It knows no model by name, and has no clock."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from polaract.live.reports import Pick
from polaract.live.ring import Ring
from polaract.recognizers.recognizer import Recognizer, Verdict

BACKLOG_S = 0.8


@dataclass(frozen=True)
class Window:
    first: Pick
    last: Pick
    verdict: Verdict


def ring_for(recognizer: Recognizer) -> Ring:
    """Room for a short backlog, and for the frames that come while a dear verdict is made."""
    card = recognizer.card
    room = 2 * recognizer.hop if card.streams else card.frames
    return Ring(card.reduction, math.ceil(BACKLOG_S * card.fps) + room)


class Scheduler:
    def __init__(self, recognizer: Recognizer, ring: Ring) -> None:
        self._recognizer, self._ring = recognizer, ring
        self._length = recognizer.card.frames
        self.skipped = 0
        self.overrun = False
        self.reset()

    def reset(self) -> None:
        """After a gap. No window spans missing time."""
        self._due_in = self._length
        self._restart()

    def update(self, picks: list[Pick]) -> Iterator[Window]:
        """Each frame enters the stream once. A model that can't stream judges only the newest."""
        card = self._recognizer.card
        first_needed = 0 if card.streams else len(picks) - self._length
        for position, pick in enumerate(picks):
            self._due_in -= 1
            if position >= first_needed:
                if (frame := self._ring.read(pick.number)) is None:
                    self.overrun, first_needed = True, len(picks) - 1
                    self._restart()
                else:
                    self._stream.update(frame)
                    self._window.append(pick)
            due = self._due_in <= 0 and not (card.streams and self._due_in % self._recognizer.hop)
            if due and (card.streams or pick is picks[-1]) and len(self._window) == self._length:
                self.overrun = False
                yield Window(self._window[0], pick, self._stream.verdict())
            elif due:
                self.skipped += 1

    def _restart(self) -> None:
        self._stream = self._recognizer.stream()
        self._window: deque[Pick] = deque(maxlen=self._length)
