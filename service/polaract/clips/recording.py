"""Our own clips: lossless FFV1 in Matroska, four tiles a frame, tagged with the angles' order."""

import os
from collections.abc import Iterable, Mapping
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import numpy as np

from polaract.errors import ClipError
from polaract.polarization.layouts import ANGLES, SONY_CELL, Cell, Layout, Planes, tiled

FORMAT_VERSION = 1


def write_recording(path: Path, frames: Iterable[tuple[float, Planes]], fps: float) -> None:
    """Write (time in seconds, four planes or one, of uint8 or uint16), whole or not at all."""
    frames = iter(frames)
    start_s, first = next(frames)
    picture = tiled if len(first) == 4 else lambda planes: np.ascontiguousarray(planes[0])
    draft = path.with_name(f".{path.name}.part")
    try:
        with draft.open("wb") as file, av.open(file, "w", format="matroska") as container:
            container.metadata["POLARACT_FORMAT"] = str(FORMAT_VERSION)
            container.metadata["POLARACT_LAYOUT"] = "quad" if len(first) == 4 else "intensity"
            container.metadata["POLARACT_CELL"] = ",".join(map(str, SONY_CELL))
            stream = container.add_stream("ffv1", rate=Fraction(fps).limit_denominator(1001))
            stream.height, stream.width = picture(first).shape
            stream.pix_fmt = "gray" if first.dtype == np.uint8 else "gray16le"
            stream.codec_context.time_base = Fraction(1, 1000)
            stream.codec_context.thread_count = 1
            for time_s, planes in chain([(start_s, first)], frames):
                frame = av.VideoFrame.from_ndarray(picture(planes), format=stream.pix_fmt)
                frame.pts = round((time_s - start_s) * 1000)
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read_tags(tags: Mapping[str, str]) -> tuple[Layout | None, Cell | None]:
    if "POLARACT_FORMAT" not in tags:
        return None, None
    if tags["POLARACT_FORMAT"] != str(FORMAT_VERSION):
        raise ClipError(
            f"it is a recording of format {tags['POLARACT_FORMAT']}, and this polaract reads "
            f"format {FORMAT_VERSION}; upgrade polaract"
        )
    a, b, c, d = map(int, tags.get("POLARACT_CELL", "").split(","))
    if set(ANGLES) != {a, b, c, d}:
        raise ClipError("its POLARACT_CELL tag doesn't hold the four angles")
    return Layout(tags.get("POLARACT_LAYOUT", "")), (a, b, c, d)
