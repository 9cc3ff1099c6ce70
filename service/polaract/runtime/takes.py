"""Takes: recordings that run until they are stopped, and are marked as they run."""

import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

from polaract.answers import Mark, TakeReport
from polaract.capture.protocol import ReadTakeTime, RecordOrder
from polaract.capture.recorder import RecordingSummary
from polaract.errors import LimitError, PolaractError
from polaract.labels.marks import Notes, read_notes, write_notes
from polaract.runtime.camera import Camera
from polaract.storage.marking import MAX_MARKS, OPEN_END_S, finish_take, unfinished_takes, within
from polaract.storage.recordings import RecordingStore, StoredRecording

_RETRY_S = 1.0


class Take:
    """Each mark is on the disk at once, so that a take which is cut short keeps its marks."""

    def __init__(
        self, store: RecordingStore, camera: Camera, zone: str | None, request: RecordOrder
    ) -> None:
        self._store, self._camera, self._zone, self._path = store, camera, zone, request.path
        self.id = store.at(request.path).id
        self.done: Future[StoredRecording | None] = Future()
        self._notes = Notes(unmarked="none", source=source_name(camera.id, zone), unfinished=True)
        self._lock, self._stopped, self._started_s = threading.Lock(), False, time.monotonic()
        write_notes(self._path, self._notes)
        recorded = camera.worker.request(request)
        threading.Thread(target=self._finish, args=(recorded,), name="take").start()

    def report(self) -> TakeReport:
        marks, seconds = self._notes.marks, round(time.monotonic() - self._started_s, 3)
        return TakeReport(
            id=self.id,
            camera=self._camera.id,
            zone=self._zone,
            seconds=seconds,
            marks=within(marks, seconds + 1e-3),
            marking=marks[-1].label if marks and marks[-1].end_s == OPEN_END_S else None,
        )

    def mark(self, label: str | None) -> None:
        """Ends the open mark at the newest frame, and starts one there if there is a label."""
        with self._lock:
            now_s = round(self._camera.worker.request(ReadTakeTime(self._path)).result(), 3)
            marks = within(self._notes.marks, now_s)
            marks += [Mark(label=label, start_s=now_s, end_s=OPEN_END_S)] if label else []
            if len(marks) > MAX_MARKS:
                raise LimitError(f"a take holds at most {MAX_MARKS} marks; start another")
            self._notes = self._notes.model_copy(update={"marks": marks})
            self._started_s = time.monotonic() - now_s
            with suppress(OSError):  # On a full disk it is written with the next, or at the end.
                write_notes(self._path, self._notes)

    def stop(self) -> None:
        self._stopped = True
        self._camera.worker.stop_recording(self._path)

    def _finish(self, recorded: Future[RecordingSummary]) -> None:
        cause = "the frames or the service stopped, or the disk was nearly full"
        seconds = warning = None
        try:
            summary = recorded.result()
            self._camera.health.report.frames_unrecorded += summary.dropped
            seconds, dropped = summary.seconds, summary.dropped
            warning = f"it lost {dropped} frames, as the machine was too slow" if dropped else None
        except PolaractError as error:
            cause, self._stopped = str(error), False
        with self._lock:
            warning = warning if self._stopped else f"it ended by itself, because {cause}"
            notes = self._notes.model_copy(update={"warning": warning})
        try:
            self.done.set_result(_finished(self._store, self._path, notes, seconds))
        except Exception as error:  # The next start tries again.
            self.done.set_exception(error)


class Takes:
    """The takes that are running."""

    def __init__(self, store: RecordingStore) -> None:
        self._store = store
        self._running: dict[str, Take] = {}
        left = unfinished_takes(self._store)
        threading.Thread(target=self._salvage, args=(left,), name="salvage").start()

    def reports(self) -> list[TakeReport]:
        return [take.report() for take in list(self._running.values())]

    def get(self, id: str) -> Take | None:
        return self._running.get(id)

    def start(self, camera: Camera, zone: str | None, request: RecordOrder) -> Take:
        try:
            take = Take(self._store, camera, zone, request)
        except (PolaractError, OSError):
            self._store.discard(request.path)
            raise
        self._running[take.id] = take
        take.done.add_done_callback(lambda _: self._running.pop(take.id))
        return take

    def _salvage(self, paths: list[Path]) -> None:
        for path in paths:
            killed = {"warning": "it was cut short, because the service was killed"}
            _finished(self._store, path, read_notes(path).model_copy(update=killed), None)


def _finished(
    store: RecordingStore, path: Path, notes: Notes, seconds: float | None
) -> StoredRecording | None:
    """Waits for a disk that is full or failing, for as long as the service runs."""
    while True:
        try:
            return finish_take(store, path, notes, seconds)
        except OSError:
            if not threading.main_thread().is_alive():
                raise
            time.sleep(_RETRY_S)


def source_name(camera: str, zone: str | None) -> str:
    return f"{camera} / {zone}" if zone else camera
