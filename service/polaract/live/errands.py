"""What a worker does on request, beside filling the ring: snapshots and recordings."""

import time
from collections.abc import Iterator

from polaract.clips.frame import Frame
from polaract.clips.sampling import GAP_PERIODS, Sampler
from polaract.errors import CameraError, PolaractError
from polaract.live.recorder import Recorder
from polaract.live.reports import Answer, Record, Request, Snapshot, TakeSnapshot
from polaract.polarization.layouts import Layout
from polaract.polarization.reduce import within


class Take:
    """A recording in progress. It has its own size and rate, and doesn't pass through the ring."""

    def __init__(self, request: Record) -> None:
        self.request = request
        self.recorder = Recorder(request.path, request.fps)
        self._sampler = Sampler[Frame](request.fps)
        self._gap_s = max(GAP_PERIODS / request.fps, 1)
        self._times_s: list[float] = []
        self._heard_s = time.monotonic()
        self._ended = False

    def update(self, frame: Frame | None) -> None:
        """None for a while without a frame."""
        if frame is None:
            if time.monotonic() - self._heard_s > 2 * self._gap_s:
                self.end()
            return
        self._heard_s, times_s = time.monotonic(), self._times_s
        if self._ended or (times_s and frame.time_s - times_s[-1] > self._gap_s):
            self.end()
            return
        for picked in self._sampler.update(frame):
            if not times_s or picked.time_s > times_s[-1]:
                times_s.append(picked.time_s)
                planes = picked.planes()[: 1 if frame.layout is Layout.INTENSITY else 4]
                self.recorder.add(picked.time_s, within(planes, self.request.box))
        if frame.time_s - times_s[0] >= self.request.seconds:
            self._ended = True
            self.recorder.finish()

    def end(self) -> None:
        """At a gap. No recording spans missing time, and a scrap would be a wrong example."""
        seconds = self._times_s[-1] - self._times_s[0] if self._times_s else 0
        if not self._ended:
            scrap = CameraError(f"frames stopped after {seconds:.1f} s, so nothing was kept")
            self.recorder.finish(scrap if seconds < self.request.seconds / 2 else None)
        self._ended = True


class Errands:
    def __init__(self) -> None:
        self._snapshots: list[TakeSnapshot] = []
        self._takes: list[Take] = []
        self._newest: Frame | None = None

    def add(self, request: Request) -> None:
        if isinstance(request, Record):
            self._takes.append(Take(request))
        else:
            self._snapshots.append(request)

    def update(self, frame: Frame | None) -> None:
        self._newest = frame or self._newest
        for take in self._takes:
            take.update(frame)

    def snapshots(self) -> Iterator[Answer]:
        while self._snapshots and (frame := self._newest):
            request, planes = self._snapshots.pop(), frame.planes()
            shown = within(planes, request.box) if request.box else planes
            yield Answer(request, Snapshot(shown, frame.layout))

    def recorded(self) -> Iterator[Answer]:
        for take in [take for take in self._takes if take.recorder.done.done()]:
            self._takes.remove(take)
            error = take.recorder.done.exception()
            result = error if isinstance(error, PolaractError) else take.recorder.done.result()
            yield Answer(take.request, result)

    def close(self) -> None:
        for take in self._takes:
            take.end()
            take.recorder.done.exception()
