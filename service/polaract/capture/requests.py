"""What a worker does on request, beside filling its rings: snapshots and recordings."""

import math
import time
from collections.abc import Iterator

import numpy as np

from polaract.capture.protocol import (
    ReadTakeTime,
    RecordOrder,
    Request,
    Response,
    Snapshot,
    StopRecording,
    TakeSnapshot,
)
from polaract.capture.recorder import Recorder, RecordingSummary
from polaract.clips.coding import Encoder, MaxSizes
from polaract.clips.frame import Frame, cropped
from polaract.clips.sampling import GAP_PERIODS, Sampler
from polaract.errors import CameraError, PolaractError
from polaract.polarization.reduce import Size

_ANY_SIZE = Size(2**16, 2**16)


class ActiveRecording:
    """A recording in progress. It has its own size and rate, and doesn't pass through a ring."""

    def __init__(self, request: RecordOrder) -> None:
        self.request = request
        self.recorder = Recorder(request.path, request.fps)
        self.sampler = Sampler[Frame](request.fps)
        self._encoder, self._sizes = Encoder(), MaxSizes(request.size, request.size)
        self._gap_s = max(GAP_PERIODS / request.fps, 1)
        self._first_s, self._last_s = math.inf, -math.inf
        self._heard_s = time.monotonic()
        self._ended = False

    @property
    def seconds(self) -> float:
        return max(self._last_s - self._first_s, 0.0)

    def update(self, frame: Frame | None) -> None:
        """None stands for a while without a frame. No recording spans a gap, so one ends it."""
        if frame is None:
            if time.monotonic() - self._heard_s > 2 * self._gap_s:
                self.end()
            return
        self._heard_s, started = time.monotonic(), self._first_s < math.inf
        if self._ended or (started and frame.time_s - self._last_s > self._gap_s):
            self.end()
            return
        for picked in self.sampler.update(frame):
            if picked.time_s > self._last_s:
                self._first_s, self._last_s = min(self._first_s, picked.time_s), picked.time_s
                picture = self._encoder.of_frame(cropped(picked, self.request.zone), self._sizes)
                self.recorder.add(picked.time_s, picture)
        # To the nearest frame, or the timestamps' jitter would decide whether it gets one more.
        if self.seconds >= self.request.seconds - 0.5 / self.request.fps:
            self._ended = True
            self.recorder.finish()

    def end(self) -> None:
        if not self._ended:
            self.recorder.finish(self._too_short(self.seconds, "frames stopped"))
        self._ended = True

    def outcome(self) -> RecordingSummary | PolaractError:
        """Its summary, or why it isn't kept. The recorder may end early, as on a full disk."""
        if isinstance(error := self.recorder.done.exception(), PolaractError):
            return error
        summary = self.recorder.done.result()
        if self._ended and summary.seconds >= round(self.seconds, 3):  # It holds every frame.
            return summary
        return self._too_short(summary.seconds, "it had to end") or summary

    def _too_short(self, seconds: float, cause: str) -> CameraError | None:
        """An error for less than half of a fixed length, which would be a wrong example."""
        wanted_s = self.request.seconds
        if seconds > 0 if math.isinf(wanted_s) else seconds >= wanted_s / 2:
            return None
        return CameraError(f"{cause} after {seconds:.1f} s, so nothing was kept")


def _snapshot(frame: Frame, request: TakeSnapshot) -> Snapshot:
    if request.of == "sensor":
        return Snapshot(frame.pixels(), frame.layout)
    if request.of == "exposure" and request.size:
        return Snapshot((found := frame.exposure(request.size)).planes, frame.layout, found)
    if request.size or frame.pixels().dtype in (np.uint8, np.uint16):
        return Snapshot(frame.within(request.size or _ANY_SIZE), frame.layout)
    return Snapshot(frame.planes(), frame.layout)


class WorkerRequests:
    def __init__(self) -> None:
        self._snapshots: list[TakeSnapshot] = []
        self._recordings: list[ActiveRecording] = []
        self._time_requests: list[ReadTakeTime] = []
        self._newest: Frame | None = None

    def add(self, request: Request | StopRecording) -> None:
        match request:
            case RecordOrder():
                self._recordings.append(ActiveRecording(request))
            case TakeSnapshot():
                self._snapshots.append(request)
            case ReadTakeTime():
                self._time_requests.append(request)
            case StopRecording():
                for each in self._recordings:
                    if each.request.path == request.path:
                        each.end()

    def update(self, frame: Frame | None) -> None:
        self._newest = frame or self._newest
        for each in self._recordings:
            each.update(frame)

    def forget_frames(self) -> None:
        self._newest = None
        for each in self._recordings:
            each.sampler.reset()

    def responses(self) -> Iterator[Response]:
        while self._snapshots and self._newest:
            request = self._snapshots.pop()
            yield Response(request, _snapshot(cropped(self._newest, request.zone), request))
        while self._time_requests:
            asked = self._time_requests.pop()
            times_s = (each.seconds for each in self._recordings if each.request.path == asked.path)
            yield Response(asked, next(times_s, CameraError("the take has ended")))
        for each in [each for each in self._recordings if each.recorder.done.done()]:
            self._recordings.remove(each)
            yield Response(each.request, each.outcome())

    def close(self) -> None:
        """Ends the recordings, and waits until they are written."""
        self._snapshots.clear()
        for each in self._recordings:
            each.end()
            each.recorder.done.exception()
