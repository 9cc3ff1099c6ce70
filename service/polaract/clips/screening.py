"""Finding a file's faults while its bytes still arrive, as far as its format allows."""

import io

import numpy as np

from polaract.clips import formats
from polaract.clips.arrays import Stack, check_finite, check_npy_length, read_npy_header
from polaract.clips.limits import Limits
from polaract.errors import ClipError
from polaract.polarization.layouts import Layout

_MAX_HEADER_BYTES = 16384


class Screen:
    """Checks any file's kind, and a .npy's header, length and values."""

    def __init__(self, layout: Layout | None, limits: Limits, size_bytes: int | None) -> None:
        self._layout, self._limits, self._size_bytes = layout, limits, size_bytes
        self._pending = b""
        self._kind: str | None = None
        self._stack: Stack | None = None
        self._data_bytes = 0

    def update(self, chunk: bytes) -> None:
        if self._kind not in (None, "npy"):
            return
        self._pending += chunk
        if self._kind is None and (len(self._pending) >= formats.HEAD_BYTES or self._is_npy()):
            self._kind = formats.kind_of(self._pending[: formats.HEAD_BYTES])
        if self._kind == "npy" and self._stack is None:
            self._read_header()
        if self._stack:
            self._check_values(self._stack)

    def _is_npy(self) -> bool:
        return self._pending.startswith(np.lib.format.MAGIC_PREFIX)

    def _read_header(self) -> None:
        if b"\n" not in self._pending[12:] and len(self._pending) < _MAX_HEADER_BYTES:
            return
        head = io.BytesIO(self._pending)
        try:
            self._stack, _ = read_npy_header(head, self._layout, self._limits)
        except ClipError:
            raise
        except Exception as error:  # NumPy's parser raises several types.
            raise ClipError(f"its header is damaged ({error})") from error
        if self._size_bytes is not None:
            check_npy_length(self._stack, self._size_bytes - head.tell())
        self._pending = self._pending[head.tell() :]

    def _check_values(self, stack: Stack) -> None:
        values = np.frombuffer(
            self._pending, stack.dtype, len(self._pending) // stack.dtype.itemsize
        )
        self._pending = self._pending[values.nbytes :]
        self._data_bytes += values.nbytes
        if self._data_bytes > stack.bytes:
            check_npy_length(stack, self._data_bytes)
        check_finite(values)
