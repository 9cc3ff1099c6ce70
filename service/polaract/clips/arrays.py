"""NumPy arrays, a frame at a time."""

import io
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from polaract.clips.frame import Stored
from polaract.clips.limits import MAX_BYTES_AT_ONCE, Limits
from polaract.errors import ClipError, LimitError
from polaract.polarization.layouts import Layout, Pixels

_CHANNELS = (1, 3, 4)


@dataclass(frozen=True)
class Stack:
    """An array's shape, with a letter for each axis: T, C, H or W."""

    shape: tuple[int, ...]
    axes: str
    dtype: np.dtype[Any]

    @classmethod
    def checked(
        cls, shape: tuple[int, ...], dtype: np.dtype[Any], layout: Layout | None, limits: Limits
    ) -> "Stack":
        if dtype.hasobject:
            raise ClipError("it holds pickled objects, which are never loaded; save plain numbers")
        if dtype.kind not in "buif":
            raise ClipError(f"it holds values of type {dtype}, and pixels are real numbers")
        if min(shape, default=1) < 1:
            raise ClipError(f"it is empty: its shape is {shape}")
        stack = cls(shape, _axes(shape, layout), dtype)
        limits.check_picture(stack.length("W"), stack.length("H"), stack.frame_bytes)
        limits.check_length(stack.length("T"))
        limits.check_unpacked(stack.bytes)
        return stack

    def length(self, axis: str) -> int:
        return self.shape[self.axes.index(axis)] if axis in self.axes else 1

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def frame_bytes(self) -> int:
        return self.bytes // self.length("T")

    @property
    def time_first(self) -> bool:
        return self.axes.find("T") < 1

    def frames(self, whole: NDArray[Any]) -> NDArray[Any]:
        return np.moveaxis(whole, self.axes.index("T"), 0) if "T" in self.axes else whole[None]

    def stored(self, values: NDArray[Any], time_s: float | None = None) -> Stored:
        """One frame, from its values in the array's own order."""
        axes = self.axes.replace("T", "")
        frame = values.reshape([self.length(axis) for axis in axes])
        check_finite(frame)
        channels_last = np.moveaxis(frame, 0, 2) if axes == "CHW" else np.atleast_3d(frame)
        return Stored(lambda: _native(channels_last), time_s)

    def check_fits_in_memory(self) -> None:
        if self.bytes > MAX_BYTES_AT_ONCE:
            raise LimitError(
                f"it can't be read a frame at a time, and is past the limit of {MAX_BYTES_AT_ONCE} "
                "bytes for reading it whole; save it as .npy, or in C order with time first"
            )


def check_finite(values: NDArray[Any]) -> None:
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise ClipError("it holds values that are not finite (NaN or infinity)")


def read_npy_header(file: IO[bytes], layout: Layout | None, limits: Limits) -> tuple[Stack, bool]:
    """The stack, and whether it is in Fortran order. Leaves the file at the first value."""
    npy = np.lib.format
    major, _ = npy.read_magic(file)
    read = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
    # NumPy would read as long a header as the file claims to have.
    head = io.BytesIO(file.read(16384))
    shape, fortran, dtype = read(head)
    file.seek(npy.MAGIC_LEN + head.tell())
    return Stack.checked(shape, dtype, layout, limits), fortran


def check_npy_length(stack: Stack, data_bytes: int) -> None:
    if data_bytes < stack.bytes:
        raise ClipError(
            f"it is truncated: shape {stack.shape} needs {stack.bytes} bytes, not {data_bytes}"
        )
    if data_bytes > stack.bytes:
        raise ClipError(f"it has {data_bytes - stack.bytes} bytes more than its header declares")


def read_npy(
    file: IO[bytes], size_bytes: int, layout: Layout | None, limits: Limits
) -> Iterator[Stored]:
    stack, fortran = read_npy_header(file, layout, limits)
    start = file.tell()
    check_npy_length(stack, size_bytes - start)
    order: Any = "F" if fortran else "C"
    if stack.time_first and not fortran:
        for _ in range(stack.length("T")):
            yield stack.stored(np.frombuffer(file.read(stack.frame_bytes), stack.dtype))
    elif isinstance(file, io.BufferedReader):
        for index in range(stack.length("T")):
            # Mapped anew each time, so that the pages that were read don't stay resident.
            mapped = np.memmap(file, stack.dtype, "r", start, stack.shape, order)
            yield stack.stored(np.array(stack.frames(mapped)[index]))
    else:
        stack.check_fits_in_memory()
        whole = np.frombuffer(file.read(), stack.dtype).reshape(stack.shape, order=order)
        yield from map(stack.stored, stack.frames(whole))


def _axes(shape: tuple[int, ...], layout: Layout | None) -> str:
    one_plane = layout in (Layout.MOSAIC, Layout.COLOR_MOSAIC, Layout.QUAD, Layout.INTENSITY)
    match shape:
        case (_, _):
            return "HW"
        case (first, _, last) if last in _CHANNELS and first > 4:
            return "HWC"
        case (4, _, _) if not one_plane:
            return "CHW"
        case (first, middle, last) if 3 * last < middle and last < first:
            pass  # Most likely time comes last, as in MATLAB.
        case (_, _, _):
            return "THW"
        case (_, second, _, last) if second in _CHANNELS and last in _CHANNELS:
            pass
        case (_, _, _, last) if last in _CHANNELS:
            return "THWC"
        case (_, second, _, _) if second in _CHANNELS:
            return "TCHW"
        case (first, _, _, _) if first in _CHANNELS:
            return "CTHW"
    raise ClipError(
        f"its axes can't be told from its shape {shape}; expected (T, H, W), (T, C, H, W), "
        "(T, H, W, C) or (C, T, H, W), with C of 1, 3 or 4"
    )


def _native(pixels: Pixels) -> Pixels:
    if pixels.dtype.kind == "f":
        return pixels.astype(np.float64 if pixels.itemsize > 4 else np.float32, copy=False)
    return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
