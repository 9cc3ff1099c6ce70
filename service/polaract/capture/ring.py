"""A ring buffer of reduced frames in shared memory. Its one writer never waits for its reader."""

import ctypes
import math
import mmap
import os
import weakref

import numpy as np

from polaract.polarization.reduce import Reduced

_HEADER_BYTES, _CLOEXEC = 64, 1


class Ring:
    """The memory has no name, so it goes with its last process, however that ends.

    The service makes it and sends `fd` to the worker, which passes that to open the same memory.
    """

    def __init__(self, shape: tuple[int, int, int], slots: int, fd: int | None = None) -> None:
        self.slots, size_bytes = slots, _HEADER_BYTES + 2 * slots * math.prod(shape)
        # From the C library, since conda's Python is built without os.memfd_create.
        self.fd = ctypes.CDLL(None).memfd_create(b"polaract-ring", _CLOEXEC) if fd is None else fd
        weakref.finalize(self, os.close, self.fd)
        os.posix_fallocate(self.fd, 0, size_bytes)  # Memory that is short fails now, not later.
        memory = mmap.mmap(self.fd, size_bytes)
        self._header = memoryview(memory)[:16].cast("q")  # Frames begun, and whether it is paused.
        self._frames = np.ndarray((slots, *shape), np.uint16, memory, _HEADER_BYTES)

    @property
    def paused(self) -> bool:
        """Set by a reader that is skipping all frames, so that the writer needn't make them."""
        return bool(self._header[1])

    @paused.setter
    def paused(self, paused: bool) -> None:
        self._header[1] = paused

    def write(self, frame: Reduced) -> int:
        """Returns the frame's number, by which it can be read."""
        number = self._header[0]
        self._header[0] = number + 1
        self._frames[number % self.slots] = frame
        return number

    def read(self, number: int) -> Reduced | None:
        """Returns a copy, or None if the writer has reused the slot, before or during the copy."""
        frame: Reduced = self._frames[number % self.slots].copy()
        return frame if self._header[0] - number <= self.slots else None
