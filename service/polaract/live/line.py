"""Asking a camera's worker for something, from any thread."""

import threading
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from polaract.errors import BusyError, CameraError, PolaractError
from polaract.live.reports import Answer, Record, Request


class Line:
    """Those who ask the same at the same time share the answer, so little is ever under way."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pipe: Connection | None = None
        self._waiting: dict[Request, Future[Any]] = {}
        self._cause = "it is connecting"

    @property
    def recording(self) -> bool:
        return any(isinstance(request, Record) for request in list(self._waiting))

    def connect(self, pipe: Connection) -> None:
        with self._lock:
            self._pipe = pipe

    def ask(self, request: Request) -> Future[Any]:
        with self._lock:
            if self._pipe is None:
                raise CameraError(f"the camera gives no frames: {self._cause}")
            if isinstance(request, Record) and self.recording:
                raise BusyError("the camera is recording already")
            if request not in self._waiting:
                self._waiting[request] = Future()
                self._waiting[request].set_running_or_notify_cancel()
                with suppress(OSError):  # The hang-up follows.
                    self._pipe.send(request)
            return self._waiting[request]

    def answer(self, answer: Answer) -> None:
        with self._lock:
            future = self._waiting.pop(answer.request)
        if isinstance(answer.result, PolaractError):
            future.set_exception(answer.result)
        else:
            future.set_result(answer.result)

    def hang_up(self, cause: str) -> None:
        with self._lock:
            waiting, self._waiting, self._pipe, self._cause = self._waiting, {}, None, cause
        for future in waiting.values():
            future.set_exception(CameraError(f"the camera was lost: {cause}"))
