"""What a worker does on request, beside filling the ring: snapshots and recordings."""

from collections.abc import Iterator

from polaract.clips.frame import Frame
from polaract.clips.sampling import Sampler
from polaract.errors import PolaractError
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
        self._last: Frame | None = None
        self._end_s: float | None = None

    def update(self, frame: Frame) -> None:
        if self._end_s is None:
            self._end_s = frame.time_s + self.request.seconds
        if self._last and self._last.time_s >= self._end_s:
            return
        for picked in self._sampler.update(frame):
            if picked is not self._last:
                planes = within(picked.planes(), self.request.box)
                self.recorder.add(
                    picked.time_s, planes[:1] if frame.layout is Layout.INTENSITY else planes
                )
                self._last = picked
        if frame.time_s >= self._end_s:
            self._last = frame
            self.recorder.finish()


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

    def update(self, frame: Frame) -> None:
        self._newest = frame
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
        """At the source's end. What was recorded so far is kept."""
        for take in self._takes:
            take.recorder.finish()
            take.recorder.done.exception()
