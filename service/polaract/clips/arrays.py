"""Arrays of any origin as frames, read a few at a time. NumPy's files and raw frames too."""

import io
import math
import mmap
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from polaract.clips.axes import axes_of, checked_axes
from polaract.clips.frame import Hints, Stored
from polaract.clips.limits import MAX_BYTES_AT_ONCE
from polaract.errors import ClipError, LimitError
from polaract.polarization.layouts import SONY_CELL, Layout, Pixels, grey
from polaract.polarization.pixel_formats import PixelFormat, pixel_format

_BLOCK_BYTES = MAX_BYTES_AT_ONCE // 2
_SAMPLE_SLICES = 16
_MAPPED_FROM_BYTES = 1_000_000


@dataclass(frozen=True)
class Array:
    """An array that is still in its file."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[int, int, int], NDArray[Any]]  # An axis, and a start and stop along it.
    chunks: tuple[int, ...]  # The shape of the pieces in which it is stored.
    matlab: bool = False

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def sample(self, axis: int) -> NDArray[Any] | None:
        count = min(_SAMPLE_SLICES, self.shape[axis])
        fits = self.bytes // self.shape[axis] * count <= MAX_BYTES_AT_ONCE
        return self.read(axis, 0, count) if fits else None

    def check_fits_in_memory(self) -> None:
        if self.bytes > MAX_BYTES_AT_ONCE:
            raise LimitError(
                f"it can't be read a frame at a time, and is past the limit of {MAX_BYTES_AT_ONCE} "
                "bytes for reading it whole; save it as .npy, or in C order with time first"
            )


def sliced(values: NDArray[Any], axis: int, start: int, stop: int) -> NDArray[Any]:
    return values[(*[slice(None)] * axis, slice(start, stop))]


def read_array(array: Array, hints: Hints) -> Iterator[Stored]:
    _check_numbers(array)
    axes = hints.axes and checked_axes(hints.axes, array.shape)
    axes = axes or axes_of(array.shape, hints.layout, array.matlab, array.sample)
    lengths = {"T": 1} | dict(zip(axes, array.shape, strict=True))
    count, frame_bytes = lengths["T"], array.bytes // lengths["T"]
    hints.limits.check_picture(lengths["W"], lengths["H"], frame_bytes)
    hints.limits.check_length(count)
    hints.limits.check_unpacked(array.bytes)

    if (time := axes.find("T")) < 0:
        yield _stored(array.read(0, 0, array.shape[0]), axes)
        return
    step = max(min(array.chunks[time], _BLOCK_BYTES // frame_bytes), 1)
    for start in range(0, count, step):
        for values in np.moveaxis(array.read(time, start, min(start + step, count)), time, 0):
            yield _stored(values, axes.replace("T", ""))


def check_finite(values: NDArray[Any]) -> None:
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise ClipError("it holds values that are not finite (NaN or infinity)")


def _check_numbers(array: Array) -> None:
    if array.dtype.hasobject:
        raise ClipError("it holds pickled objects, which are never loaded; save plain numbers")
    if array.dtype.kind not in "buif":
        raise ClipError(f"it holds values of type {array.dtype}, and pixels are real numbers")
    if min(array.shape, default=1) < 1:
        raise ClipError(f"it is empty: its shape is {array.shape}")


def _stored(values: NDArray[Any], axes: str) -> Stored:
    check_finite(values)
    ordered = values.transpose([axes.index(axis) for axis in "HWCS" if axis in axes])
    return Stored(partial(_pixels, np.atleast_3d(ordered)), decoded=True)


def _pixels(values: NDArray[Any]) -> Pixels:
    if values.ndim == 4:
        return np.dstack([grey(values[:, :, angle]) for angle in range(4)])
    if values.dtype.kind == "f":
        return values.astype(np.float64 if values.itemsize > 4 else np.float32, copy=False)
    return values.astype(np.uint8 if values.dtype == bool else values.dtype.name, copy=False)


def _byte_reader(file: IO[bytes], frame_bytes: int) -> Callable[[int, int], bytes | memoryview]:
    """Returns a function that gives so many bytes from an offset.

    A file of large frames is mapped, so that none is copied and an unused one is never read.
    """

    def copied(start: int, count: int) -> bytes:
        file.seek(start)
        return file.read(count)

    def viewed(start: int, count: int) -> memoryview:
        if mapped.size() < len(mapped):
            raise ClipError("it was truncated while it was read")
        behind = max(start - 3 * count, 0) // mmap.PAGESIZE * mmap.PAGESIZE
        mapped.madvise(mmap.MADV_DONTNEED, behind, start - behind)  # Else they'd stay resident.
        return memoryview(mapped)[start : start + count]

    if frame_bytes < _MAPPED_FROM_BYTES or not isinstance(file, io.BufferedReader):
        return copied
    mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return viewed


def open_npy(file: IO[bytes], size_bytes: int) -> Array:
    npy = np.lib.format
    major, _ = npy.read_magic(file)
    read_header = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
    head = io.BytesIO(file.read(16384))  # NumPy would read as long a header as the file claims.
    shape, fortran, dtype = read_header(head)
    offset = npy.MAGIC_LEN + head.tell()
    order: Any = "F" if fortran else "C"
    slowest = len(shape) - 1 if fortran else 0
    slice_bytes = math.prod(shape[:slowest] + shape[slowest + 1 :]) * dtype.itemsize
    read_bytes = _byte_reader(file, slice_bytes)

    def run(start: int, stop: int) -> NDArray[Any]:
        """Slices that lie one after another in the file."""
        content = read_bytes(offset + start * slice_bytes, (stop - start) * slice_bytes)
        values = np.frombuffer(content, dtype)
        return values.reshape((*shape[:slowest], -1, *shape[slowest + 1 :]), order=order)

    whole = cache(lambda: run(0, shape[slowest]))
    chunks = tuple(1 if axis == slowest else side for axis, side in enumerate(shape))
    array = Array(shape, dtype, lambda _, start, stop: run(start, stop), chunks)

    def read(axis: int, start: int, stop: int) -> NDArray[Any]:
        _check_npy_length(array, size_bytes - offset)
        if axis == slowest:
            return run(start, stop)
        if isinstance(file, io.BufferedReader):
            # Mapped anew each time, so that the pages that were read don't stay resident.
            mapped = np.memmap(file, dtype, "r", offset, shape, order)
            return np.array(sliced(mapped, axis, start, stop))
        array.check_fits_in_memory()
        return sliced(whole(), axis, start, stop)

    return replace(array, read=read)  # No cycle, which would keep the file mapped after its use.


def _check_npy_length(array: Array, data_bytes: int) -> None:
    if data_bytes < array.bytes:
        raise ClipError(
            f"it is truncated: shape {array.shape} needs {array.bytes} bytes, not {data_bytes}"
        )
    if data_bytes > array.bytes:
        raise ClipError(f"it has {data_bytes - array.bytes} bytes more than its header declares")


@dataclass(frozen=True)
class Raw:
    """Frames with no header, as cameras' viewers save them: one in a file, or many in a row."""

    width: int
    height: int
    format: PixelFormat

    @classmethod
    def described_by(cls, hints: Hints) -> "Raw":
        form = pixel_format(hints.pixel_format or "")
        if not (hints.frame_size and form):
            raise ClipError(
                "raw frames don't say what they hold; give frame_size, such as 2448x2048, "
                "and pixel_format, such as Mono8, Mono12 or Mono12p",
                needs=["frame_size", "pixel_format"],
            )
        return cls(*hints.frame_size, form)

    @property
    def frame_bytes(self) -> int:
        depth, channels = self.format.depth, 4 if self.format.planar else 1
        tight = depth == "8" or depth.endswith("p")
        bits = self.format.bits if tight else 12 if depth.endswith("Packed") else 16
        return -(-self.width * self.height * channels * bits // 8)

    def frames(self, file: IO[bytes], size_bytes: int, hints: Hints) -> Iterator[Stored]:
        hints.limits.check_picture(self.width, self.height, self.frame_bytes)
        count, rest = divmod(size_bytes, self.frame_bytes)
        if rest or not count:
            raise ClipError(
                f"its {size_bytes} bytes are no whole number of {self.width}x{self.height} frames "
                f"of {hints.pixel_format}, which take {self.frame_bytes} each; "
                "check frame_size and pixel_format",
                needs=["frame_size", "pixel_format"],
            )
        hints.limits.check_length(count)
        layout, cell = hints.layout or self.format.layout, None
        if self.format.planar and layout is not Layout.INTENSITY:
            layout, cell = self.format.layout, SONY_CELL
        read_bytes = _byte_reader(file, self.frame_bytes)
        for start in range(0, size_bytes, self.frame_bytes):
            content = read_bytes(start, self.frame_bytes)
            pixels = partial(self.format.unpack, content, self.width, self.height, 0, cell)
            yield Stored(pixels, None, layout, cell, decoded=True, bits=self.format.bits)
