"""The thread that runs one camera's model, so that a slow model delays nothing else."""

import threading
from collections.abc import Callable
from itertools import groupby
from queue import SimpleQueue
from typing import Protocol

from polaract.errors import ClusterError
from polaract.live.reports import Pick
from polaract.live.scheduler import Scheduler, Window, ring_for
from polaract.live.turns import Turns
from polaract.polarization.reduce import Reduced
from polaract.recognizers.recognizer import Recognizer


class Listener(Protocol):
    def on_window(self, window: Window) -> None: ...

    def on_shortfall(self, windows: int, frames: int) -> None:
        """So many windows were skipped, and so many frames never read."""

    def on_failure(self, cause: str) -> None: ...


class Predictor:
    def __init__(
        self,
        recognizer: Recognizer,
        turns: Turns,
        listener: Listener,
        on_frame: Callable[[Reduced], None],
    ) -> None:
        self.ring = ring_for(recognizer)
        self._scheduler = Scheduler(recognizer, self.ring, turns, on_frame)
        self._turns, self._listener = turns, listener
        self._queue: SimpleQueue[tuple[int, Pick] | None] = SimpleQueue()
        self._run = 0
        self._idle, self._telling = threading.Event(), threading.Lock()
        self._thread = threading.Thread(target=self._work, name="predictor", daemon=True)
        self._thread.start()

    def update(self, picks: list[Pick]) -> None:
        for pick in picks:
            self._idle.clear()
            self._queue.put((self._run, pick))

    def reset(self) -> None:
        """After a gap. No window from before it comes out any more."""
        with self._telling:
            self._run += 1
        self._turns.leave(self._scheduler)

    def finish(self) -> None:
        """At the source's end. Its last windows get a moment to come out."""
        self._idle.wait(0.5)
        self.reset()

    def close(self) -> None:
        self.reset()
        self._queue.put(None)
        self._thread.join()
        self._scheduler.reset()

    def _work(self) -> None:
        current = self._run
        while True:
            if self._queue.empty():
                self._idle.set()
            waiting = [self._queue.get()]
            waiting += [self._queue.get() for _ in range(self._queue.qsize())]
            if None in waiting:
                return
            for run, items in groupby(filter(None, waiting), key=lambda item: item[0]):
                if run != current:
                    current = run
                    self._scheduler.reset()
                try:
                    self._predict(run, [pick for _, pick in items])
                except Exception as error:
                    prefix = "" if isinstance(error, ClusterError) else "the model failed: "
                    self._listener.on_failure(f"{prefix}{error}")
                    self._scheduler.reset()
                    self._scheduler.unread = 0  # The failure is their cause, and not an overload.

    def _predict(self, run: int, picks: list[Pick]) -> None:
        scheduler = self._scheduler
        for window in scheduler.update(picks):
            with self._telling:
                if run == self._run:
                    self._listener.on_window(window)
                else:
                    scheduler.skipped += 1
        if scheduler.skipped or scheduler.unread:
            self._listener.on_shortfall(scheduler.skipped, scheduler.unread)
            scheduler.skipped = scheduler.unread = 0
