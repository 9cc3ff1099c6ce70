"""A camera's own process. It runs the pipeline's first half, and fills each zone's ring."""

from __future__ import annotations

import ctypes
import os
import select
import signal
import sys
import time
from contextlib import closing, suppress
from multiprocessing import current_process, parent_process
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from typing import TYPE_CHECKING

import cv2

from polaract.capture.masks import masked
from polaract.capture.protocol import (
    Configure,
    FrameReport,
    Output,
    PickedFrame,
    Report,
    WorkerExit,
)
from polaract.capture.requests import WorkerRequests
from polaract.capture.ring import Ring
from polaract.clips.coding import Encoder
from polaract.clips.frame import Frame
from polaract.errors import LoginError, PolaractError
from polaract.heap import keep_freed_memory
from polaract.pipeline.zones import FramePicker, Gap, Picked, Region
from polaract.polarization.boxes import Box
from polaract.sources.opening import open_feed
from polaract.sources.source import CaptureSettings, Feed, Heartbeat

if TYPE_CHECKING:
    from polaract.config import Source

_PR_SET_PDEATHSIG = 1
_SATURATION_EVERY_S = 2.0
_PAUSED_INTERVAL_S = 0.5
_ONLY_CHECKING: dict[str | None, Region] = {None: Region(None, fps=2)}


class RingWriter:
    """Picks, cuts and reduces each output's frames. Frames that none picks are never unpacked."""

    def __init__(self) -> None:
        self._picker = FramePicker(_ONLY_CHECKING)
        self._outputs: dict[str, tuple[Output, Ring]] = {}
        self._encoders: dict[str, Encoder] = {}
        self._received_s = self._measure_at_s = 0.0

    def configure(self, outputs: dict[str, tuple[Output, Ring]], check_picture: bool) -> None:
        self._outputs, self._picker.check_picture = outputs, check_picture
        self._encoders = {key: Encoder() for key in outputs}
        regions: dict[str | None, Region] = {key: out.region for key, (out, _) in outputs.items()}
        self._picker.set_regions(regions or _ONLY_CHECKING)

    @property
    def paused(self) -> bool:
        """Whether all zones are waiting for their turn on an overloaded machine."""
        return bool(self._outputs) and all(ring.paused for _, ring in self._outputs.values())

    def update(self, frame: Frame) -> FrameReport:
        self._picker.check.interval_s = _PAUSED_INTERVAL_S if self.paused else 0
        now_s, before_s = time.monotonic(), self._received_s
        self._received_s, picked = now_s, self._picker.update(frame)
        items: list[tuple[str, PickedFrame | Gap]] = []
        for key, item in picked:
            if key is not None and isinstance(item, Gap):
                items.append((key, item))
            elif key is not None and isinstance(item, Picked):
                received_s = now_s if item.frame.index == frame.index else before_s
                items.append((key, self._write(key, item, received_s)))
        saturated = None
        if picked and now_s > self._measure_at_s:
            self._measure_at_s, saturated = now_s + _SATURATION_EVERY_S, frame.saturated_share()
        finding = self._picker.check.finding if self._picker.check_picture else None
        work_s = time.monotonic() - now_s
        return FrameReport(frame.time_s, frame.layout, items, work_s, finding, saturated)

    def _write(self, key: str, picked: Picked, received_s: float) -> PickedFrame:
        (output, ring), (frame, doubt) = self._outputs[key], picked
        unix_s = time.time() - (time.monotonic() - received_s)
        place = frame.index, frame.time_s, received_s, self._received_s, unix_s
        if ring.paused:
            return PickedFrame(None, *place)
        number = ring.write(frame.reduced(output.reduction))
        picture = output.clip_sizes and self._encoders[key].of_frame(frame, output.clip_sizes)
        return PickedFrame(number, *place, picture, doubt)


class Worker:
    def __init__(self, pipe: Connection) -> None:
        self._pipe, self._writer, self._requests = pipe, RingWriter(), WorkerRequests()
        self._settings = CaptureSettings(fps=1)
        self._stopping, self._masks = False, list[Box]()
        self._unsent: list[Report] = []
        self._sent_s = 0.0
        # Only a flag: an exception could strike while a message is sent or the camera is closed.
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "_stopping", True))

    def run(self, source: Source) -> None:
        self._receive()
        with closing(open_feed(source, self._settings)) as feed:
            try:
                with closing(self._requests):
                    ending = self._relay(feed)
            except PolaractError as error:
                ending = WorkerExit(str(error), refused=isinstance(error, LoginError))
            # Sent before the feed is closed, which takes a dead camera ten seconds.
            self._send(*self._requests.responses(), ending)

    def _relay(self, feed: Feed) -> WorkerExit:
        incoming = select.poll()  # Ten times as fast as the pipe's own `poll`.
        incoming.register(self._pipe, select.POLLIN)
        for item in feed:
            if self._stopping:
                return WorkerExit("its worker was stopped", by_signal=True)
            if isinstance(item, PolaractError):
                raise item
            while incoming.poll(0):
                self._receive()
            if isinstance(item, Heartbeat):
                self._send(item)
                self._requests.update(None)
            else:
                item = masked(item, self._masks)
                self._send(self._writer.update(item), urgent=not self._writer.paused)
                self._requests.update(item)
            for response in self._requests.responses():
                self._send(response)
        return WorkerExit("the clip has ended", final=True)

    def _send(self, *reports: Report, urgent: bool = True) -> None:
        """Holds back what isn't urgent to send it in a batch, since a message wakes two threads."""
        self._unsent += reports
        if urgent or time.monotonic() > self._sent_s + _PAUSED_INTERVAL_S:
            self._pipe.send(self._unsent)
            self._unsent, self._sent_s = [], time.monotonic()

    def _receive(self) -> None:
        if not isinstance(message := self._pipe.recv(), Configure):
            self._requests.add(message)
            return
        vars(self._settings).update(vars(message.settings))  # The feed reads them as it runs.
        if self._masks != list(message.masks):  # Frames that are held have the old ones.
            self._masks, self._writer = list(message.masks), RingWriter()
            self._requests.forget_frames()
        outputs = {
            key: (output, Ring(output.reduction.shape, output.slots, recv_handle(self._pipe)))
            for key, output in message.outputs.items()
        }
        self._writer.configure(outputs, message.check_picture)


def work(source: Source, pipe: Connection) -> None:
    """The process's entry point."""
    _die_with_parent()
    current_process().daemon = False  # Or it could start no process to read an HDF5 file.
    keep_freed_memory()
    cv2.setNumThreads(1)
    with suppress(ConnectionError, EOFError):
        Worker(pipe).run(source)


def _die_with_parent() -> None:
    """Only the kernel can end a worker that hangs in a driver, once the service is killed."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if (parent := parent_process()) and os.getppid() != parent.pid:
        sys.exit()
