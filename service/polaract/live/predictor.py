"""The thread that runs one camera's model, so that a slow model delays nothing else."""

import logging
import threading
import time
from collections.abc import Callable
from itertools import groupby
from queue import SimpleQueue

from polaract.live.reports import Pick
from polaract.live.scheduler import Scheduler, Window, ring_for
from polaract.recognizers.recognizer import Recognizer

log = logging.getLogger(__name__)


class Predictor:
    """`on_window` is given each window with the seconds that it took, or None for an overrun."""

    def __init__(
        self, recognizer: Recognizer, on_window: Callable[[Window | None, float], None]
    ) -> None:
        self.ring = ring_for(recognizer)
        self.scheduler = Scheduler(recognizer, self.ring)
        self._on_window = on_window
        self._queue: SimpleQueue[tuple[int, Pick] | None] = SimpleQueue()
        self._run = 0
        self._idle = threading.Event()
        self._thread = threading.Thread(target=self._work, name="predictor", daemon=True)
        self._thread.start()

    def update(self, picks: list[Pick]) -> None:
        for pick in picks:
            self._idle.clear()
            self._queue.put((self._run, pick))

    def reset(self) -> None:
        """After a gap. Windows from before it that are still in the works are dropped."""
        self._run += 1

    def finish(self) -> None:
        """At the source's end. Its last windows get a moment to come out."""
        self._idle.wait(1)
        self.reset()

    def close(self) -> None:
        self.reset()
        self._queue.put(None)
        self._thread.join()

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
                    self.scheduler.reset()
                self._predict(run, [pick for _, pick in items])

    def _predict(self, run: int, picks: list[Pick]) -> None:
        try:
            start_s = time.monotonic()
            for window in self.scheduler.update(picks):
                if run == self._run:
                    self._on_window(window, time.monotonic() - start_s)
                else:
                    self.scheduler.skipped += 1
                start_s = time.monotonic()
            if self.scheduler.overrun:
                self._on_window(None, 0)
        except Exception:
            log.exception("The model failed, and starts afresh")
            self.scheduler.reset()
