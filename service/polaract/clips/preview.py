"""A clip as a small video that a browser can play."""

import io
from collections.abc import Iterable
from fractions import Fraction

import av

from polaract.clips.frame import Frame
from polaract.polarization.reduce import Size, within
from polaract.polarization.views import View, render

BOX = Size(480, 360)


def webm(frames: Iterable[Frame], view: View) -> bytes:
    file, options = io.BytesIO(), {"deadline": "realtime", "cpu-used": "8", "b": "3M"}
    with av.open(file, "w", format="webm") as container:
        stream = container.add_stream("libvpx", options=options)
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.time_base = Fraction(1, 1000)
        stream.codec_context.thread_count = 1
        for frame in frames:
            picture = render(within(frame.planes(), BOX), view)
            if frame.index == 0:
                stream.height, stream.width, _ = picture.shape
            shown = av.VideoFrame.from_ndarray(picture, format="bgr24")
            shown.pts = round(1000 * frame.time_s)
            container.mux(stream.encode(shown))
        container.mux(stream.encode())
    return file.getvalue()
