"""Reduced frames in shared memory, from one writer to one reader. The writer never waits."""

import ctypes
import math
from multiprocessing.sharedctypes import RawArray, RawValue

import numpy as np

from polaract.polarization.reduce import Reduced, Reduction


class Ring:
    """The memory has no name, so it goes with its last process, however that ends.

    It is all reserved at once. Where /dev/shm is too small, Python maps a temporary file instead.
    """

    def __init__(self, reduction: Reduction, slots: int) -> None:
        self.reduction = reduction
        self.slots = slots
        self._pixels = RawArray(ctypes.c_uint16, slots * math.prod(reduction.shape))
        self._begun = RawValue(ctypes.c_int64, 0)

    def write(self, frame: Reduced) -> int:
        """Gives the frame's number, by which it can be read."""
        number: int = self._begun.value
        self._begun.value += 1
        self._slot(number)[:] = frame
        return number

    def read(self, number: int) -> Reduced | None:
        """A copy, or None if the writer has come round to its slot, before or during the copy."""
        frame = self._slot(number).copy()
        return frame if self._begun.value - number <= self.slots else None

    def _slot(self, number: int) -> Reduced:
        offset = number % self.slots * ctypes.sizeof(self._pixels) // self.slots
        return np.ndarray(self.reduction.shape, np.uint16, memoryview(self._pixels), offset)
