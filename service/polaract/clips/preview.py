"""A clip for a browser to show: small pictures from any moment of it, or a short WebM video."""

import io
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import chain, islice, pairwise
from statistics import median

import av
import numpy as np

from polaract.clips import formats
from polaract.clips.faults import naming_faults
from polaract.clips.frame import Frame
from polaract.clips.pictures import Converter
from polaract.clips.reader import Clip
from polaract.clips.video import open_video, video_stream
from polaract.polarization.layouts import Layout, Pixels, Planes
from polaract.polarization.reduce import Size
from polaract.polarization.views import View, jpeg, render

BOX = Size(480, 360)
PLAYER_BOX = Size(640, 540)
MOST_FPS = 30

_SEEKABLE = ("mov", "matroska", "avi")


def picture_at(clip: Clip, time_s: float, view: View, box: Size) -> bytes:
    """A JPEG of the first frame at or after that time, or else of the last."""
    for frame in frames_near(clip, time_s):
        if frame.time_s >= time_s - 1e-3:
            break
    return _jpeg(frame, view, box)


def pictures(clip: Clip, start_s: float, end_s: float, view: View) -> Iterator[tuple[float, bytes]]:
    """Each frame's time and JPEG, from the start and before the end. Fast video is thinned."""
    next_s = start_s
    for frame in frames_near(clip, start_s):
        if frame.time_s >= end_s:
            return
        if frame.time_s >= next_s:
            next_s = frame.time_s + 0.9 / MOST_FPS
            yield frame.time_s, _jpeg(frame, view, PLAYER_BOX)


def frames_near(clip: Clip, time_s: float) -> Iterator[Frame]:
    """The frames from some moment before that time on. Their `index` may be wrong.

    Videos are sought. In other files, the frames that are passed over cost little.
    """
    with closing(replace(clip, thorough=False).frames(polarized=False)) as frames:
        first = next(frames)
        if time_s > 0 and not clip.fps and (demuxer := _kind(clip)) in _SEEKABLE:
            with naming_faults(clip.name or clip.path):
                yield from _sought(clip, demuxer, first, time_s)
        else:
            yield first
            yield from frames


def _sought(clip: Clip, demuxer: str, like: Frame, time_s: float) -> Iterator[Frame]:
    with clip.path.open("rb") as file, open_video(file, demuxer, clip.limits) as container:
        stream = video_stream(container, clip.limits)
        start, tick_s = stream.start_time or 0, float(stream.time_base or 1)
        if like.time_s:  # Its first frame comes late, so time starts with the file.
            start = round((container.start_time or 0) / av.time_base / tick_s)

        def pixels(frame: av.VideoFrame) -> Pixels:
            convert = Converter(frame, clip.hints(polarized=False).plain, clip.color_range)
            return convert(frame)[..., : 4 if like.layout is Layout.ANGLES else 3]

        container.seek(start + int(time_s / tick_s), stream=stream)
        own_s = 0.0
        for frame in container.decode(stream):
            ticks = frame.dts if demuxer == "avi" else frame.pts
            own_s = own_s if ticks is None else (ticks - start) * tick_s
            yield replace(like, time_s=round(own_s, 6), pixels=partial(pixels, frame))


def _kind(clip: Clip) -> str | None:
    if clip.frame_size or clip.path.is_dir():
        return None
    with clip.path.open("rb") as file:
        return formats.kind_of(file.read(formats.HEAD_BYTES))


def _jpeg(frame: Frame, view: View, box: Size) -> bytes:
    return preview_jpeg(frame.within(box), frame.layout, view)


def preview_jpeg(planes: Planes, layout: Layout, view: View) -> bytes:
    """Ordinary 8-bit video is shown as it is. A sensor's linear values are brightened."""
    ordinary = layout is Layout.INTENSITY and planes.dtype == np.uint8
    return jpeg(planes[0] if ordinary and view is View.INTENSITY else render(planes, view))


def webm(frames: Iterable[Frame], view: View) -> bytes:
    file, options = io.BytesIO(), {"deadline": "realtime", "cpu-used": "8", "b": "3M"}
    first = list(islice(frames := iter(frames), 9))
    intervals_s = [later.time_s - earlier.time_s for earlier, later in pairwise(first)]
    period_ms = max(round(1000 * median(intervals_s or [1])), 1)
    with av.open(file, "w", format="webm") as container:
        stream = container.add_stream("libvpx", Fraction(1000, period_ms), options)
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.time_base = Fraction(1, 1000)
        stream.codec_context.thread_count = 1
        for frame in chain(first, frames):
            picture = render(frame.within(BOX), view)
            if frame.index == 0:
                stream.codec_context.height, stream.codec_context.width, _ = picture.shape
            shown = av.VideoFrame.from_ndarray(picture, format="bgr24")
            shown.pts = round(1000 * frame.time_s)
            container.mux(stream.encode(shown))
        container.mux(stream.encode())
    return file.getvalue()
