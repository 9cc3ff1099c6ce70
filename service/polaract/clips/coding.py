"""Compressing a recording's frames without loss, each by itself, as FFVHuff.

FFV1 saves 5% of the bytes, at ten times the cost. JPEG would move the DoP by about a sensor's
noise or more, unless it were nearly as large.
"""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from polaract.clips.checksums import with_checksum
from polaract.clips.frame import Frame
from polaract.clips.matroska import VideoTrack
from polaract.polarization.layouts import Layout, Planes, tiled
from polaract.polarization.reduce import Size

_THUMBNAIL = Size(32, 24)


class FrameFormat(NamedTuple):
    """What all the frames of one recording share."""

    track: VideoTrack
    tiled: bool  # Whether its picture is four planes, and not one.
    calibrated: bool

    @property
    def size(self) -> Size:
        """Of a plane."""
        return Size(self.track.width >> self.tiled, self.track.height >> self.tiled)


class CodedFrame(NamedTuple):
    content: bytes
    form: FrameFormat
    thumbnail: NDArray[Any]  # Of one plane, so that clips can be compared without decoding them.


class MaxSizes(NamedTuple):
    """What each plane must fit in: that of plain video, and each of polarization's four."""

    plain: Size
    polarized: Size


def clip_sizes(recording: Size, full_size: bool) -> MaxSizes:
    """Of an event's clip. Unless `full_size`, polarization's planes are half as wide and high."""
    halved = Size(*(max(side // 2, 1) for side in recording))
    return MaxSizes(recording, recording if full_size else halved)


class Encoder:
    def __init__(self) -> None:
        self._opened_for: tuple[int, int, str] | None = None

    def of_frame(self, frame: Frame, sizes: MaxSizes) -> CodedFrame:
        if frame.layout is Layout.INTENSITY:
            return self.of_planes(frame.within(sizes.plain)[:1], frame.calibrated)
        return self.of_planes(frame.within(sizes.polarized), frame.calibrated)

    def of_planes(self, planes: Planes, calibrated: bool = False) -> CodedFrame:
        """Takes four planes or one, of uint8 or uint16."""
        import av  # A camera's worker may never need it.

        picture = tiled(planes) if len(planes) == 4 else np.ascontiguousarray(planes[0])
        (height, width), pixels = picture.shape, "gray" if picture.itemsize == 1 else "gray16le"
        if self._opened_for != (width, height, pixels):
            self._codec = codec = av.CodecContext.create("ffvhuff", "w")
            self._opened_for = codec.width, codec.height, codec.pix_fmt = width, height, pixels
            # Codes that adapt to each frame are a fifth shorter. In 16 bits they treble the time.
            codec.options = {"pred": "median", "context": str(int(pixels == "gray"))}
            codec.thread_count = 1
        [packet] = self._codec.encode(av.VideoFrame.from_numpy_buffer(picture, pixels))
        track = VideoTrack(b"FFVH", self._codec.extradata or b"", width, height)
        step = max(planes.shape[2] // (3 * _THUMBNAIL.width), 1)
        thumbnail = cv2.resize(planes[0, ::step, ::step], _THUMBNAIL, interpolation=cv2.INTER_AREA)
        form = FrameFormat(track, len(planes) == 4, calibrated)
        return CodedFrame(with_checksum(packet), form, thumbnail)
