"""A file of frames that is small, and quick to read at any place.

It keeps the square root of the light, in which shot noise is even, in steps of about 1% of the mean
light. Each chunk of frames holds the changes from frame to frame, deflated.
"""

import struct
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

_CHUNK = 12
_STEPS = 160  # From black to the mean's root, at least.
_HEADER = struct.Struct("<fI")  # The step, and the number of planes.


class FrameWriter:
    """Takes (H, W, 4) frames. After `flush`, `offsets` says where its chunks start and end."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.offsets = file, [0]
        self._waiting: list[NDArray[Any]] = []

    def add(self, frame: NDArray[Any]) -> None:
        self._waiting.append(frame)
        if len(self._waiting) == _CHUNK:
            self.flush()

    def flush(self) -> None:
        if self._waiting:
            self._file.write(_packed(np.array(self._waiting, np.float32)))
            self.offsets.append(self._file.tell())
            self._waiting.clear()


def read_frames(
    path: Path, offsets: NDArray[np.int64], shape: Sequence[int], positions: NDArray[np.integer]
) -> NDArray[np.float32]:
    """(T, H, W, planes), where `shape` is a frame's."""
    frames = np.empty((len(positions), *shape), np.float32)
    chunks, places = np.divmod(positions, _CHUNK)
    with path.open("rb") as file:
        for chunk in set(chunks.tolist()):
            file.seek(offsets[chunk])
            packed = file.read(offsets[chunk + 1] - offsets[chunk])
            frames[chunks == chunk] = _unpacked(packed, shape, places[chunks == chunk])
    return frames


def _packed(frames: NDArray[np.float32]) -> bytes:
    if (frames == frames[..., :1]).all():  # Plain video.
        frames = frames[..., :1]
    # Chunks of a scene mostly get the same step, so what stands still keeps its values.
    step = 2 ** (np.floor(np.log2(max(frames.mean(), 1))) / 2) / _STEPS
    roots = np.rint(np.sqrt(frames) / step).clip(max=65535).astype("<u2")
    roots[1:] -= roots[:-1] - np.uint16(128)  # Most changes then leave the high byte at 0.
    deflate = zlib.compressobj(strategy=zlib.Z_RLE)
    low_then_high = roots.view(np.uint8).reshape(-1, 2).T.tobytes()
    return _HEADER.pack(step, frames.shape[3]) + deflate.compress(low_then_high) + deflate.flush()


def _unpacked(packed: bytes, shape: Sequence[int], places: NDArray[Any]) -> NDArray[np.float32]:
    step, planes = _HEADER.unpack_from(packed)
    inflated = np.frombuffer(zlib.decompress(packed[_HEADER.size :]), np.uint8)
    low, high = inflated.reshape(2, -1, *shape[:2], planes)[:, : places.max() + 1]
    roots = high.astype(np.uint16) << 8 | low
    for place in range(1, len(roots)):
        roots[place] += roots[place - 1] - np.uint16(128)
    return np.asarray(np.square(roots[places] * np.float32(step)))
