"""Writing a recording from a thread of its own, so that capture never waits for the disk."""

import logging
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue

from polaract.clips.coding import CodedFrame
from polaract.errors import PolaractError, StorageError
from polaract.files import RESERVE_BYTES, free_bytes

log = logging.getLogger(__name__)

MAX_WAITING_BYTES = 400_000_000
_CHECK_DISK_EVERY = 20


@dataclass(frozen=True)
class RecordingSummary:
    frames: int
    seconds: float
    dropped: int
    width: int
    height: int


class Recorder:
    """If the disk runs short, it ends the recording early and keeps what it has.

    After a failure the partial file is left, for whoever asked for it to keep or to discard.
    """

    def __init__(self, path: Path, fps: float, event_s: float | None = None) -> None:
        self.done: Future[RecordingSummary] = Future()
        self._path, self._fps, self._event_s = path, fps, event_s
        self._queue: SimpleQueue[tuple[float, CodedFrame] | None] = SimpleQueue()
        self._frames = self._dropped = 0
        self._failure: PolaractError | None = None
        # Not a daemon, so that a recording which is complete is written out before the end.
        threading.Thread(target=self._write, name="recorder", daemon=False).start()

    def add(self, time_s: float, picture: CodedFrame) -> None:
        if self.done.done() or self._queue.qsize() * len(picture.content) > MAX_WAITING_BYTES:
            self._dropped += 1
        else:
            self._queue.put((time_s, picture))

    def finish(self, failure: PolaractError | None = None) -> None:
        self._failure = failure
        self._queue.put(None)

    def _write(self) -> None:
        try:
            from polaract.clips.recording import write_coded

            write_coded(self._path, self._waiting(), self._fps, self._event_s)
            summary = RecordingSummary(self._frames, self._seconds, self._dropped, *self._size)
            self.done.set_result(summary)
        except PolaractError as error:
            self.done.set_exception(error)
        except Exception as error:  # FFmpeg's and the disk's.
            cause = getattr(error, "strerror", None) or error
            log.error("%s can't be written: %s", self._path, cause)
            self.done.set_exception(StorageError(f"the recording can't be written: {cause}"))

    def _waiting(self) -> Iterator[tuple[float, CodedFrame]]:
        first = None
        while item := self._queue.get():
            first = first or item
            (start_s, first_frame), (time_s, frame) = first, item
            if frame.form != first_frame.form:
                log.warning("%s ends early, since the frames' size or depth changed", self._path)
                return
            self._seconds = round(time_s - start_s, 3)
            self._frames, self._size = self._frames + 1, frame.form.size
            yield item
            if self._frames % _CHECK_DISK_EVERY == 0 and self._disk_is_full():
                log.warning("%s ends early, since the disk is nearly full", self._path)
                return
        if self._failure:
            raise self._failure

    def _disk_is_full(self) -> bool:
        return free_bytes(self._path.parent) < RESERVE_BYTES
