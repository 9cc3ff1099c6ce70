"""Single pictures, and the frames that FFmpeg decodes, as pixels at their full depth."""

import re
from functools import cache
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter
from numpy.typing import NDArray

from polaract.clips.arrays import check_finite
from polaract.clips.frame import Hints
from polaract.clips.limits import Limits
from polaract.errors import ClipError
from polaract.polarization.layouts import Pixels

# For the formats that can be lossy, what marks a file that is not.
_LOSSLESS_MARKS = {
    "mjpeg": rb"\xff[\xc3\xf7]\0[\x0b\x11]",
    "webp": rb"VP8L",
    "jpeg2000": rb"\xff\x52\0.{10}\x01",
}


def is_lossy(content: bytes, kind: str) -> bool:
    return not re.search(_LOSSLESS_MARKS.get(kind, b""), content[:256], re.DOTALL)


def decoder_options(limits: Limits) -> dict[str, str]:
    return {"max_pixels": str(limits.pixels)}


def read_picture(content: bytes, kind: str, hints: Hints) -> Pixels:
    try:
        codec = av.CodecContext.create(kind, "r")
        assert isinstance(codec, av.VideoCodecContext)
        codec.options = decoder_options(hints.limits) | {"err_detect": "explode"}
        codec.thread_count = 1
        frames = codec.decode(av.Packet(content))
    except (av.FFmpegError, RuntimeError, ValueError) as error:
        raise ClipError(
            f"the picture is truncated, damaged or past the limit of {hints.limits.pixels} pixels"
        ) from error
    if not frames:
        raise ClipError("the picture is truncated")
    converter = Converter(frames[0], hints.plain)
    if kind == "mjpeg" and frames[0].format.name.startswith("yuv"):
        # PHSPD keeps angles in a JPEG's colours, and FFmpeg spreads those too coarsely.
        flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
        return converter.upright(np.asarray(cv2.imdecode(np.frombuffer(content, np.uint8), flags)))
    return converter(frames[0])


@cache
def _bits(pixel_format: str) -> int:
    return av.VideoFormat(pixel_format).components[0].bits


@cache
def is_yuv(pixel_format: str) -> bool:
    form = av.VideoFormat(pixel_format)
    return len(form.components) > 2 and not (form.is_rgb or form.is_bayer)


class Converter:
    """Turns a video's frames into pixels. Plain video is shown as a player shows it: turned and
    mirrored as its tag says, and at the first frame's size. Either would spoil a mosaic."""

    def __init__(self, first: av.VideoFrame, plain: bool, color_range: str | None = None) -> None:
        self._plain, self._size = plain, (first.width, first.height)
        self._range = color_range
        self._reformatter = VideoReformatter()
        tag = first.side_data.get("DISPLAYMATRIX") if plain else None
        a, b, _, c, d, *_ = np.frombuffer(bytes(tag), np.int32).tolist() if tag else (1, 0, 0, 0, 1)
        self._transposed = abs(b) > abs(a)
        self._steps = [-1 if way < 0 else 1 for way in ((b, c) if self._transposed else (d, a))]

    def __call__(self, frame: av.VideoFrame) -> Pixels:
        pixels = self._pixels(frame)
        if self._plain and (frame.width, frame.height) != self._size:
            pixels = cv2.resize(pixels, self._size, interpolation=cv2.INTER_AREA)
        return self.upright(np.atleast_3d(pixels))

    def upright(self, pixels: Pixels) -> Pixels:
        rows, columns = self._steps
        return (pixels.swapaxes(0, 1) if self._transposed else pixels)[::rows, ::columns]

    def luma(self, frame: av.VideoFrame) -> tuple[NDArray[Any], int]:
        """As stored, with its bits. FFmpeg's scaler would also convert the colours of HDR video."""
        bits = _bits(name := frame.format.name)
        if name.startswith(("yuv", "nv12", "nv21")) or name == "gray":
            return _plane(frame, 0, "u1" if bits == 8 else "u2"), bits
        target, bits = ("gray", 8) if bits == 8 else ("gray16le", 16)
        return self._reformatted(frame, target), bits

    def _pixels(self, frame: av.VideoFrame) -> NDArray[Any]:
        form = frame.format
        if form.name.startswith("yuv"):
            return self._light(frame)
        if form.name.startswith(("grayf", "gbrpf", "gbrapf")):
            dtype = "f2" if "f16" in form.name else "f4"
            planes = (0,) if len(form.components) == 1 else (2, 0, 1)
            pixels = np.dstack([_plane(frame, plane, dtype) for plane in planes]).astype(np.float32)
            check_finite(pixels)
            return pixels
        if form.is_bayer:
            return _plane(frame, 0, "u1" if form.name.endswith("8") else "u2")
        if form.has_palette and not np.frombuffer(memoryview(frame.planes[1]), "u4").any():
            return _plane(frame, 0, "u1")  # Some recorders write grey with no palette.
        if not (form.is_rgb or form.has_palette):
            return self._light(frame)
        deep = max(component.bits for component in form.components) > 8
        if len(form.components) == 4:
            return self._reformatted(frame, "rgba64le" if deep else "rgba")
        return self._reformatted(frame, "rgb48le" if deep else "rgb24")

    def _light(self, frame: av.VideoFrame) -> NDArray[Any]:
        """Luma with black at 0. Eight bits stay eight, unless rounding would bias polarization."""
        luma, bits = self.luma(frame)
        name = frame.format.name
        full = frame.color_range == ColorRange.JPEG or name.startswith("yuvj") or not is_yuv(name)
        full = self._range == "full" if self._range else full
        if full and bits in (8, 16):
            return luma
        black, span = (0, 2**bits - 1) if full else (16 << bits - 8, 219 << bits - 8)
        top, depth = (255, cv2.CV_8U) if bits == 8 and self._plain else (65535, cv2.CV_16U)
        return cv2.addWeighted(luma, top / span, luma, 0, -black * top / span, dtype=depth)

    def _reformatted(self, frame: av.VideoFrame, target: str) -> NDArray[Any]:
        if frame.format.name != target:
            full = ColorRange.JPEG  # On both sides, so that the levels stay as they are.
            frame = self._reformatter.reformat(
                frame, format=target, src_color_range=full, dst_color_range=full, threads=1
            )
        return frame.to_ndarray()


def _plane(frame: av.VideoFrame, index: int, dtype: str) -> NDArray[Any]:
    plane, order = frame.planes[index], ">" if frame.format.is_big_endian else "<"
    if plane.line_size < 0:  # The rows are stored from the bottom up.
        return frame.to_ndarray()[0] if frame.format.has_palette else frame.to_ndarray()
    values = np.frombuffer(memoryview(plane), order + dtype).reshape(frame.height, -1)
    return values[:, : frame.width].astype(dtype, copy=False)
