"""Feeding one zone's pipeline from its ring, in a thread, so that a slow model delays no other."""

import logging
import math
import threading
import time
from contextlib import nullcontext
from queue import SimpleQueue
from typing import Protocol

from polaract.capture.protocol import PickedFrame
from polaract.capture.ring import Ring
from polaract.errors import ClusterError
from polaract.pipeline.pipeline import Result, ZonePipeline
from polaract.pipeline.zones import Gap
from polaract.recognizers.recognizer import Recognizer
from polaract.runtime.load_shedder import LoadShedder

log = logging.getLogger(__name__)

BACKLOG_S = 0.8
OVERLOADED = "the machine can't keep up with its models, so its cameras take turns"

# Zones whose model is `in_python` read a frame one at a time. Side by side, they would spend a
# quarter of their time passing the GIL back and forth.
_ONE_AT_A_TIME = threading.Lock()


class ZoneListener(Protocol):
    def on_start(self, pick: PickedFrame) -> None:
        """A run of frames begins with this one."""

    def on_results(self, results: list[Result], pick: PickedFrame, model_s: float) -> None:
        """`pick` is the newest frame, and `model_s` the model's time since its last prediction."""

    def on_gap(self, reason: str, is_trouble: bool) -> None:
        """The window starts afresh."""

    def on_shortfall(self, windows: int, frames: int) -> None:
        """So many predictions were skipped, and so many frames never read."""


class _Closing(Gap):
    """A gap that no frame follows."""


def ring_slots(model: Recognizer) -> int:
    """A short backlog, plus the frames that arrive during one slow prediction."""
    during_prediction = 2 * model.stride if model.card.streams else 3 * model.card.frames
    return math.ceil(BACKLOG_S * model.card.fps) + during_prediction


class Scheduler:
    def __init__(
        self, pipeline: ZonePipeline, shedder: LoadShedder, listener: ZoneListener
    ) -> None:
        self._pipeline, self._shedder, self._listener = pipeline, shedder, listener
        self._card, self._stride = pipeline.model.card, pipeline.model.stride
        self.ring = Ring(self._card.reduction.shape, ring_slots(pipeline.model))
        self._queue: SimpleQueue[PickedFrame | Gap | None] = SimpleQueue()
        self._newest: PickedFrame | None = None
        self._frames = self._predictions_due = 0  # Since the last gap.
        self._model_s = self._cpu_s = self._failed_s = self._overrun_s = 0.0
        self._overloaded = False
        self._thread = threading.Thread(target=self._work, name="scheduler", daemon=True)
        self._thread.start()

    @property
    def backlog(self) -> int:
        return self._queue.qsize()

    def submit(self, item: PickedFrame | Gap) -> None:
        self._queue.put(item)

    def close(self, reason: str) -> None:
        """Ends the zone's events and its cycle, after the frames that are waiting."""
        self._queue.put(_Closing(reason))
        self._queue.put(None)
        self._thread.join()
        del self._listener  # It refers to us, and so the ring would wait for the garbage collector.

    def _work(self) -> None:
        while item := self._queue.get():
            try:
                if isinstance(item, Gap):
                    self._shedder.leave(self)
                    self._frames, self._predictions_due, self._overloaded = 0, 0, False
                    self._finish(item.reason, is_trouble=False, for_good=isinstance(item, _Closing))
                elif item.picked_s > self._failed_s:  # Else it went stale during a failure.
                    with _ONE_AT_A_TIME if self._pipeline.model.in_python else nullcontext():
                        self._read(item)
            except Exception as error:
                prefix = "" if isinstance(error, ClusterError) else "the model failed: "
                self._shedder.leave(self)
                self._frames, self._predictions_due, self._failed_s = 0, 0, time.monotonic()
                try:
                    self._finish(f"{prefix}{error}", is_trouble=True, model_works=False)
                except Exception:  # Nothing would start this thread again.
                    self._newest = None
                    log.exception("A zone's events could not be ended")

    def _read(self, pick: PickedFrame) -> None:
        """Takes the frame out of the ring, and through the pipeline to the listener."""
        self._count_frame()
        self.ring.paused = paused = not self._has_turn(pick)
        number = None if paused or pick.picked_s < self._overrun_s else pick.number
        if number is None or (frame := self.ring.read(number)) is None:
            if number is not None:
                # Drops the backlog: a window that began in it would be overrun at once.
                self._overrun_s = time.monotonic()
            self._overloaded = True
            self._finish(OVERLOADED, is_trouble=True)
            self._report_skipped(unread=1)
            return
        if self._newest is None:
            self._listener.on_start(pick)
        # A model that can't stream classifies only the newest window that is due.
        predict = self._card.streams or self.backlog < self._stride
        start_s, cpu_start_s = time.monotonic(), time.thread_time()
        results = self._pipeline.update(
            frame, pick.frame_index, pick.time_s, pick.doubt, predict, pad=not self._overloaded
        )
        if self._frames > self._card.frames - self._stride:  # A warm-up isn't the usual cost.
            self._model_s += time.monotonic() - start_s
            self._cpu_s += 0.1 * (time.thread_time() - cpu_start_s - self._cpu_s)
        self._newest = pick
        self._listener.on_results(results, pick, self._model_s)
        if any(result.type == "prediction" for result in results):
            self._predictions_due, self._model_s = self._predictions_due - 1, 0
        self._report_skipped(unread=0)

    def _count_frame(self) -> None:
        self._frames += 1
        past_first_window = self._frames - self._card.frames
        if past_first_window >= 0 and past_first_window % self._stride == 0:
            self._predictions_due += 1

    def _report_skipped(self, unread: int) -> None:
        # After an overload, a model with a stride predicts a little later than was due.
        allowed = 1 if self._overloaded and self._stride > 1 else 0
        if (skipped := max(self._predictions_due - allowed, 0)) or unread:
            self._predictions_due -= skipped
            self._listener.on_shortfall(skipped, unread)

    def _has_turn(self, pick: PickedFrame) -> bool:
        card, now_s = self._card, time.monotonic()
        # Frames always wait during a slow prediction.
        lag_s = now_s - pick.picked_s - (self._stride - 1) / card.fps
        # Others needn't stop for a model that can skip windows, nor for one that is too slow even
        # for a core of its own. Both still take turns when the others are late.
        if not card.streams or self._cpu_s * card.fps > 1:
            lag_s = 0
        return self._shedder.grants(self, card.window_s, lag_s, now_s)

    def _finish(
        self, reason: str, is_trouble: bool, model_works: bool = True, for_good: bool = False
    ) -> None:
        if self._newest:
            results = self._pipeline.finish(reason, model_works)
            results += self._pipeline.close(reason) if for_good else []
            self._listener.on_results(results, self._newest, 0)
        else:
            self._pipeline.finish(reason, model_works=False)
        self._newest, self._model_s = None, 0
        self._listener.on_gap(reason, is_trouble)
