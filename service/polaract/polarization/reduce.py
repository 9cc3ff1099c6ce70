"""The one way in which planes become a model's input, live, posted and in training."""

from typing import NamedTuple, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from polaract.polarization.layouts import Planes

Reduced: TypeAlias = NDArray[np.uint16]
"""(4, H, W) at a model's size, angles 0, 45, 90, 135, scaled so that the peak is 65535."""


class Size(NamedTuple):
    width: int
    height: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"


def reduce(planes: Planes, size: Size) -> Reduced:
    """Average by area. One factor scales all planes: bit depth is lost and polarization kept."""
    if planes.dtype == np.float64:
        planes = planes / (np.abs(planes).max() or 1)  # Else float32 may not hold it.
    small = np.stack(
        [cv2.resize(p.astype(np.float32), size, interpolation=cv2.INTER_AREA) for p in planes]
    )
    small = small.clip(min=0)
    scaled: NDArray[np.float32] = small / (small.max() or 1) * 65535 + 0.5
    return scaled.astype(np.uint16)
