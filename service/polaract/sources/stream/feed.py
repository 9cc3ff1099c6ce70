"""A stream's frames, never more than a second behind the live picture."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import cache, partial
from itertools import count
from typing import TYPE_CHECKING

import av

from polaract.clips.frame import Frame
from polaract.clips.pictures import Converter
from polaract.errors import CameraError
from polaract.polarization.layouts import Cell, Layout
from polaract.sources.source import SILENCE_S, CaptureSettings, Feed, Heartbeat, camera_cell
from polaract.sources.stream.address import locate
from polaract.sources.stream.receiver import PacketReceiver
from polaract.sources.stream.timeline import Timeline

if TYPE_CHECKING:
    from polaract.config import StreamSource

MAX_LAG_S = 1.0
KEYFRAME_S = 20.0  # Cameras that save bandwidth send one only every ten seconds or so.
_TICKS_PER_S = 1_000_000


def watch(source: StreamSource, wanted: CaptureSettings) -> Feed:
    try:
        address = locate(source.url, source.password_file)
        decoder = _Decoder(source.layout, camera_cell(source.layout, source.cell, wanted.cell))
    except CameraError as error:
        yield error
        return
    with closing(PacketReceiver(address)) as receiver:
        yield from _live_frames(receiver, decoder, address.shown)


def _live_frames(receiver: PacketReceiver, decoder: _Decoder, shown: str) -> Feed:
    timeline, backlog = Timeline(), deque[tuple["av.Packet[av.VideoStream]", float]]()
    late_since_s = frameless_since_s = math.inf
    while True:
        for received in receiver.take(wait=not backlog):
            if isinstance(received, CameraError):
                yield received
                return
            backlog.append((received.packet, timeline.update(received.stamp_s, received.arrived_s)))
        if not backlog:
            yield Heartbeat.WAITING
            continue

        packet, time_s = backlog.popleft()
        now_s = time.monotonic()
        late_since_s, frameless_since_s = min(late_since_s, now_s), min(frameless_since_s, now_s)
        if timeline.lag_s(time_s, now_s) > MAX_LAG_S:
            yield decoder.drop(packet, needed=not any(later.is_keyframe for later, _ in backlog))
        else:
            late_since_s = math.inf
            for item in decoder.decode(packet, time_s):
                frameless_since_s = math.inf if isinstance(item, Frame) else frameless_since_s
                yield item

        if now_s - late_since_s > SILENCE_S:  # Connecting again starts at the live picture.
            yield CameraError(
                f"{shown}: it fell behind the live picture, because the network or this machine "
                "is too slow for it; choose a stream with a smaller size or rate"
            )
            return
        if now_s - frameless_since_s > KEYFRAME_S:
            yield CameraError(
                f"{shown}: none of its frames could be decoded for {KEYFRAME_S:.0f} s"
            )
            return


class _Decoder:
    """Gives only whole pictures: after a damaged or skipped packet, it waits for a keyframe."""

    def __init__(self, layout: Layout, cell: Cell) -> None:
        self._layout, self._cell = layout, cell
        self._indices = count()
        self._convert: Converter | None = None
        self._awaiting: Heartbeat | None = Heartbeat.WAITING  # What packets count as meanwhile.
        self._first_s, self._time_s = 0.0, -math.inf

    def decode(
        self, packet: av.Packet[av.VideoStream], time_s: float
    ) -> Iterator[Frame | Heartbeat]:
        # The decoder carries the time along as it puts frames in order.
        packet.pts, packet.dts = round(time_s * _TICKS_PER_S), None
        pictures = self._pictures(packet)
        if not pictures:
            yield self._awaiting or Heartbeat.WAITING
        for picture in pictures:
            time_s = (picture.pts or 0) / _TICKS_PER_S
            if self._convert is None:
                self._convert = Converter(picture, plain=self._layout is Layout.INTENSITY)
                self._first_s = time_s
            self._time_s = max(time_s - self._first_s, self._time_s + 1e-3)
            pixels, index = cache(partial(self._convert, picture)), next(self._indices)
            lossy = packet.stream.codec_context.codec.lossy
            yield Frame(index, self._time_s, pixels, self._layout, self._cell, lossy=lossy)

    def drop(self, packet: av.Packet[av.VideoStream], *, needed: bool) -> Heartbeat:
        """A late packet is still decoded if the frames after it need it."""
        if needed:
            self._pictures(packet)
        elif not self._awaiting:
            self._awaiting = Heartbeat.DROPPED
            packet.stream.codec_context.flush_buffers()
        return Heartbeat.DROPPED

    def _pictures(self, packet: av.Packet[av.VideoStream]) -> list[av.VideoFrame]:
        if self._awaiting and not packet.is_keyframe:
            return []
        with suppress(av.FFmpegError):
            pictures = packet.stream.codec_context.decode(packet)
            if not (packet.is_corrupt or any(picture.is_corrupt for picture in pictures)):
                self._awaiting = None
                return pictures
        self._awaiting = Heartbeat.INCOMPLETE
        return []
