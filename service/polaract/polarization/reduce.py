"""The one way in which planes become a model's input, live, posted and in training."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from polaract.polarization.layouts import Planes

Reduced: TypeAlias = NDArray[np.uint16]
"""(4, H, W) at a model's size, angles 0, 45, 90, 135, scaled so that the peak is 65535.

Or (1, H, W), from `letterboxed`.
"""


class Size(NamedTuple):
    width: int
    height: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"


@dataclass(frozen=True)
class Reduction:
    size: Size
    for_people: bool = False

    @property
    def shape(self) -> tuple[int, int, int]:
        return 1 if self.for_people else 4, self.size.height, self.size.width

    def __call__(self, planes: Planes) -> Reduced:
        return (letterboxed if self.for_people else reduce)(planes, self.size)


def reduce(planes: Planes, size: Size) -> Reduced:
    """Average by area. One factor scales all planes: bit depth is lost and polarization kept."""
    return np.broadcast_to(_full_scale(planes, size, cv2.INTER_AREA), (4, size.height, size.width))


def letterboxed(planes: Planes, size: Size) -> Reduced:
    """Intensity in true proportions, at the top left. Only the padding is 0, so it can be told."""
    scale = min(size.width / planes.shape[2], size.height / planes.shape[1])
    height, width = (max(round(side * scale), 1) for side in planes.shape[1:])
    fitted = _full_scale(
        planes, Size(width, height), cv2.INTER_CUBIC if scale > 1 else cv2.INTER_AREA
    )
    canvas = np.zeros((1, size.height, size.width), np.uint16)
    canvas[0, :height, :width] = (fitted.sum(0, np.uint32) // len(fitted)).clip(min=1)
    return canvas


def unpadded(frame: Reduced) -> Reduced:
    if len(frame) > 1:
        return frame
    return frame[:, : np.count_nonzero(frame[0, :, 0]), : np.count_nonzero(frame[0, 0])]


def within(planes: Planes, box: Size) -> Planes:
    """For people and files: no larger than the box, in true proportions, and uint8 or uint16."""
    scale = min(box.width / planes.shape[2], box.height / planes.shape[1], 1)
    size = Size(*(max(round(side * scale), 1) for side in planes.shape[:0:-1]))
    if planes.dtype not in (np.uint8, np.uint16):
        return reduce(planes, size)[: len(planes)]
    return np.stack([cv2.resize(p, size, interpolation=cv2.INTER_AREA) for p in planes])


def _full_scale(planes: Planes, size: Size, interpolation: int) -> NDArray[np.uint16]:
    """Of plain video, whose planes are one and the same, it gives one."""
    planes = planes[:1] if planes.strides[0] == 0 else planes
    if planes.dtype == np.float64:
        planes = planes / (np.abs(planes).max() or 1)  # Else float32 may not hold it.
    small = np.stack(
        [cv2.resize(p.astype(np.float32), size, interpolation=interpolation) for p in planes]
    )
    np.maximum(small, 0, out=small)
    small /= small.max() or 1
    small *= 65535
    return np.asarray(np.rint(small, out=small), np.uint16)
