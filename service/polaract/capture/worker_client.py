"""Sending requests to a camera's worker, from any thread."""

import threading
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.reduction import send_handle
from pathlib import Path
from typing import Any

from polaract.capture.protocol import Configure, RecordOrder, Request, Response, StopRecording
from polaract.capture.ring import Ring
from polaract.errors import BusyError, CameraError, PolaractError


class WorkerClient:
    """It outlasts each worker. Equal requests that overlap in time share one response."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pipe: Connection | None = None
        self._waiting: dict[Request, Future[Any]] = {}
        self._cause = "it is connecting"

    @property
    def recordings(self) -> list[RecordOrder]:
        """Those in progress."""
        return [request for request in list(self._waiting) if isinstance(request, RecordOrder)]

    def configure(self, message: Configure, rings: list[Ring]) -> None:
        """Applies to the running worker at once, and to each later one."""
        with self._lock:
            self._configuration = message, rings
            self._send(message, *rings)

    def request(self, request: Request) -> Future[Any]:
        with self._lock:
            if self._pipe is None:
                raise CameraError(f"the camera gives no frames: {self._cause}")
            if isinstance(request, RecordOrder) and any(
                r.zone == request.zone for r in self.recordings
            ):
                raise BusyError("the camera is recording already")
            if request not in self._waiting:
                self._waiting[request] = Future()
                self._waiting[request].set_running_or_notify_cancel()
                self._send(request)
            return self._waiting[request]

    def stop_recording(self, path: Path) -> None:
        with self._lock:
            self._send(StopRecording(path))

    def on_connect(self, pipe: Connection) -> None:
        with self._lock:
            self._pipe, (message, rings) = pipe, self._configuration
            self._send(message, *rings)

    def on_response(self, response: Response) -> None:
        with self._lock:
            future = self._waiting.pop(response.request)
        if isinstance(response.result, PolaractError):
            future.set_exception(response.result)
        else:
            future.set_result(response.result)

    def on_exit(self, cause: str) -> None:
        """Fails the requests that were left unanswered."""
        with self._lock:
            waiting, self._waiting, self._pipe, self._cause = self._waiting, {}, None, cause
        for future in waiting.values():
            future.set_exception(CameraError(f"the camera was lost: {cause}"))

    def _send(self, message: object, *rings: Ring) -> None:
        with suppress(OSError):  # The worker has ended, and `on_exit` follows.
            if self._pipe:
                self._pipe.send(message)
                for ring in rings:
                    send_handle(self._pipe, ring.fd, 0)
