"""Handing one zone's events to the store: with wall-clock times, a key, and perhaps a clip."""

import logging
import threading
from collections import deque
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from polaract.capture.protocol import PickedFrame
from polaract.capture.recorder import MAX_WAITING_BYTES, Recorder
from polaract.clips.coding import CodedFrame
from polaract.clips.recording import partial_file
from polaract.errors import StorageError
from polaract.files import RESERVE_BYTES, make_room, remove
from polaract.pipeline.detector import UPDATE_EVERY_S
from polaract.pipeline.doubts import LONGEST_DOUBT_S
from polaract.pipeline.pipeline import ZonePipeline
from polaract.schemas import Event
from polaract.storage.data_folder import DataFolder
from polaract.storage.event_writer import EventWriter
from polaract.storage.events import EventChange

log = logging.getLogger(__name__)

CLIP_AFTER_S, LONGEST_CLIP_S = 1.0, 60.0


@dataclass
class _ReportedEvent:
    key: str
    clock_offset_s: float  # From the frames' time to Unix time.
    recorder: Recorder | None = None
    recorded_s: float | None = None  # The time of the last frame in its clip, once that is begun.


class EventReporter:
    """The wall clock is read once for each event, so setting it can't change an event's length."""

    def __init__(
        self,
        camera: str,
        model: str,
        pipeline: ZonePipeline,
        before_s: float,
        data: DataFolder,
        writer: EventWriter,
    ) -> None:
        self._camera, self._model, self._data, self._writer = camera, model, data, writer
        self._fps, self._before_s = pipeline.model.card.fps, before_s
        self._memory_s = max(before_s + UPDATE_EVERY_S, LONGEST_DOUBT_S) + pipeline.delay_s
        self.pictures: deque[tuple[float, CodedFrame]] = deque()
        self._open: dict[int, _ReportedEvent] = {}
        self._outbox: deque[tuple[EventChange, Future[Any] | None]] = deque()
        self._outbox_lock = threading.Lock()

    def on_frame(self, pick: PickedFrame) -> None:
        """Keeps the frames that a clip may yet need, since an action is known only afterwards."""
        pictures = self.pictures
        if pick.picture is None or (pictures and pictures[-1][0] == pick.time_s):
            return
        pictures.append((pick.time_s, pick.picture))
        most = max(MAX_WAITING_BYTES // len(pick.picture.content), 1)
        while len(pictures) > most or pictures[0][0] < pick.time_s - self._memory_s:
            pictures.popleft()

    def on_gap(self) -> None:
        self.pictures.clear()

    def on_event(self, event: Event, pick: PickedFrame) -> None:
        if event.phase == "start":
            self._open[event.id] = _ReportedEvent(uuid4().hex, round(pick.unix_s - pick.time_s, 3))
        own = self._open.pop(event.id) if event.phase == "end" else self._open[event.id]
        about = own.key, self._camera, event.zone, self._model, event.label, event.score
        start_s, last_s = (round(own.clock_offset_s + x, 3) for x in (event.start_s, event.end_s))
        change = EventChange(
            event.phase, *about, start_s, last_s, event.reason, event.doubts, event.withdrawn
        )
        clip = self._extend_clip(own, event)
        with self._outbox_lock:
            self._outbox.append((change, clip))
        if clip:
            clip.add_done_callback(lambda _: self._flush())
        self._flush()

    def close(self) -> None:
        """Waits until the clips are written, and the ends that waited for them are handed over."""
        with self._outbox_lock:
            clips = [clip for _, clip in self._outbox if clip]
        wait(clips)
        self._flush()

    def _recorder(self, key: str, start_s: float) -> Recorder | None:
        try:
            make_room(self._data.path, RESERVE_BYTES)  # With nothing to delete, it only checks.
            recorder = Recorder(path := self._data.event_clip(key), self._fps, start_s)
        except (StorageError, OSError) as error:
            log.warning("An event keeps no clip: %s", error)
            return None
        recorder.done.add_done_callback(lambda _: remove(partial_file(path)))
        return recorder

    def _extend_clip(self, own: _ReportedEvent, event: Event) -> Future[Any] | None:
        """Records from its settled start, as far as the action is known to last.

        At its end, returns the clip's future.
        """
        settled = not event.withdrawn and (event.phase == "end" or event.end_s > event.start_s)
        if settled and own.recorded_s is None and self.pictures:
            own.recorder = self._recorder(own.key, event.start_s)
            own.recorded_s = event.start_s - self._before_s - 1e-3
        if own.recorder is None or own.recorded_s is None:
            return None
        until_s = min(event.end_s + CLIP_AFTER_S, event.start_s + LONGEST_CLIP_S)
        for time_s, picture in self.pictures:
            if own.recorded_s < time_s <= until_s:
                own.recorder.add(time_s, picture)
                own.recorded_s = time_s
        if event.phase != "end":
            return None
        own.recorder.finish()
        return own.recorder.done

    def _flush(self) -> None:
        """An end waits for its clip, so that whoever is told can fetch that. The order is kept."""
        with self._outbox_lock:
            while self._outbox and ((clip := self._outbox[0][1]) is None or clip.done()):
                self._writer.add(self._outbox.popleft()[0])
