"""One camera at work: a thread that keeps its worker alive, and passes on what it reports."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from multiprocessing.connection import Connection

from polaract.config import CameraConfig
from polaract.live.health import Health
from polaract.live.messages import CameraReport, Message, Prediction, Status, WindowSpan
from polaract.live.predictor import Predictor
from polaract.live.process import running_worker
from polaract.live.reports import Arrival, Farewell, Snapshot
from polaract.live.scheduler import Window
from polaract.recognizers.bundle import Card
from polaract.recognizers.recognizer import Recognizer
from polaract.sources.source import PULSE_S, Demand, Pause

log = logging.getLogger(__name__)

OPENING_S = 30.0
HUNG_S = 4.0
RETRY_S = (0.5, 1.0, 2.0, 4.0)
UNWATCHED_FPS = 10.0


def demand_of(card: Card | None) -> Demand:
    return Demand(card.fps, card.polarized, card.cell) if card else Demand(UNWATCHED_FPS)


class Camera:
    def __init__(
        self,
        id: str,
        config: CameraConfig,
        recognizer: Recognizer | None,
        publish: Callable[[Message], None],
    ) -> None:
        self.id, self._config, self._publish = id, config, publish
        card = recognizer.card if recognizer else None
        self._demand = demand_of(card)
        report = CameraReport(id=id, source=config.source.type, model=config.model)
        self._health = Health(
            report, card.fps if card else None, recognizer.hop if recognizer else 1
        )
        self._predictor = Predictor(recognizer, self._on_window) if recognizer else None
        self._lock = threading.Lock()
        self._snapshot: Future[Snapshot] | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._supervise, name=id, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()

    def join(self) -> None:
        self._thread.join()
        if self._predictor:
            self._predictor.close()

    def report(self) -> CameraReport:
        skipped = self._predictor.scheduler.skipped if self._predictor else 0
        return self._health.report.model_copy(update={"windows_skipped": skipped})

    def status(self) -> Status:
        report = self._health.report
        return Status(camera=self.id, state=report.state, cause=report.cause)

    def fresh(self) -> bool:
        return self._health.fresh(time.monotonic())

    def snapshot(self) -> Future[Snapshot]:
        """The newest frame at full size. Those who ask at the same time share one."""
        with self._lock:
            self._snapshot = self._snapshot or Future()
            return self._snapshot

    def _supervise(self) -> None:
        failures, ring = 0, self._predictor.ring if self._predictor else None
        while True:
            frames = self._health.report.frames
            try:
                with running_worker(self._config.source, self._demand, ring) as pipe:
                    farewell = self._listen(pipe)
                    self._lose(farewell.cause)
            except OSError as error:
                farewell = Farewell(f"the worker can't start: {error}")
                self._lose(farewell.cause)
            failures = 0 if self._health.report.frames > frames + 10 else failures + 1
            delay_s = None if farewell.final else RETRY_S[min(failures, len(RETRY_S) - 1)]
            if self._stopping.wait(delay_s):
                return
            self._health.report.restarts += 1

    def _listen(self, pipe: Connection) -> Farewell:
        patience_s, silent_s, asked = OPENING_S, 0.0, False
        with suppress(EOFError, OSError):
            while not self._stopping.is_set():
                if self._snapshot and not asked:
                    asked = True
                    pipe.send("snapshot")
                if not pipe.poll(PULSE_S):
                    if (silent_s := silent_s + PULSE_S) >= patience_s:
                        return Farewell(f"the camera or its driver has hung for {silent_s:.0f} s")
                    continue
                patience_s, silent_s = HUNG_S, 0.0
                match report := pipe.recv():
                    case Farewell():
                        return report
                    case Arrival():
                        self._on_arrival(report)
                    case Pause():
                        with self._changing() as health:
                            health.paused(report, time.monotonic())
                    case Snapshot():
                        asked = False
                        self._on_snapshot(report)
            return Farewell("the service is stopping")
        return Farewell("the worker ended without a word")

    def _lose(self, cause: str) -> None:
        if not self._stopping.is_set():
            if self._predictor:
                self._predictor.finish()
            with self._changing() as health:
                health.lost(cause)

    def _on_arrival(self, arrival: Arrival) -> None:
        with self._changing() as health:
            health.arrived(arrival, time.monotonic())
            if self._predictor:
                if arrival.after_gap:
                    self._predictor.reset()
                self._predictor.update(arrival.picks)

    def _on_snapshot(self, snapshot: Snapshot) -> None:
        with self._lock:
            waiting, self._snapshot = self._snapshot, None
        if waiting:
            waiting.set_result(snapshot)

    def _on_window(self, window: Window | None, took_s: float) -> None:
        now_s = time.monotonic()
        if window is None:
            with self._changing() as health:
                health.overran(now_s)
            return
        with self._changing() as health:
            health.predicted(now_s, took_s)
        span = WindowSpan(
            start=datetime.fromtimestamp(window.first.unix_s, UTC),
            end=datetime.fromtimestamp(window.last.unix_s, UTC),
            first_frame=window.first.index,
            last_frame=window.last.index,
        )
        latency_ms = round(1000 * (now_s - window.last.received_s), 2)
        about = {"camera": self.id, "model": self._config.model, "latency_ms": latency_ms}
        self._publish(Prediction.model_validate(about | window.verdict.fields() | {"window": span}))

    @contextmanager
    def _changing(self) -> Iterator[Health]:
        """Tells of any change of state or cause that the block makes."""
        with self._lock:
            report = self._health.report
            before = report.state, report.cause
            yield self._health
            if (report.state, report.cause) != before:
                level = logging.WARNING if report.cause else logging.INFO
                log.log(
                    level, "%s: %s", self.id, ": ".join(filter(None, [report.state, report.cause]))
                )
                self._publish(self.status())
