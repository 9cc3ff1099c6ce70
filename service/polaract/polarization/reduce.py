"""The one way in which planes become a model's input, live, posted and in training."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from polaract.polarization.alignment import aligned_planes, quartered, split
from polaract.polarization.correction import Correction
from polaract.polarization.layouts import SONY_CELL, Cell, Layout, Pixels, Planes, bare_planes

Reduced: TypeAlias = NDArray[np.uint16]
"""(4, H, W) at a model's size, angles 0, 45, 90, 135, scaled so that the peak is 65535.

Or (1, H, W), for a model that finds people.
"""


class Size(NamedTuple):
    width: int
    height: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"


@dataclass(frozen=True)
class Reduction:
    """With `shrink`, it gives at once the means of squares of so many of `size`'s pixels."""

    size: Size
    for_people: bool = False
    shrink: int = 1

    @property
    def shape(self) -> tuple[int, int, int]:
        width, height = (side // self.shrink for side in self.size)
        return 1 if self.for_people else 4, height, width

    def __call__(
        self,
        pixels: Pixels,
        layout: Layout,
        cell: Cell = SONY_CELL,
        correction: Correction | None = None,
    ) -> Reduced:
        if correction:
            small = correction.measured(_sums, pixels, layout, cell, self)
        else:
            small = _sums(_in_range(pixels), layout, cell, self)
        if self.for_people:
            return _letterboxed(_full_scale(small), self.size)
        return np.broadcast_to(_full_scale(small), self.shape)


def reduce(planes: Planes, size: Size) -> Reduced:
    """Average by area. One factor scales all planes: bit depth is lost and polarization kept."""
    small = _plane_sums(_in_range(_distinct(planes)), size)
    return np.broadcast_to(_full_scale(small), (4, size.height, size.width))


def _sums(pixels: Pixels, layout: Layout, cell: Cell, reduction: Reduction) -> Planes:
    """The part of a reduction that is linear. Plain video gives one plane."""
    if reduction.for_people:
        return _for_people(pixels, layout, cell, reduction.size)

    def covered(rows: int, columns: int) -> tuple[int, int]:
        """The part of a plane that whole squares cover."""
        width, height = (1 - side % reduction.shrink / side for side in reduction.size)
        return round(rows * height), round(columns * width)

    size = Size(*reduction.shape[:0:-1])
    if layout.is_mosaic:
        rows, columns = covered(len(pixels) // 2, pixels.shape[1] // 2)
        return aligned_planes(pixels[: 2 * rows, : 2 * columns], layout, cell, size)
    planes = _distinct(bare_planes(pixels, layout, cell))
    rows, columns = covered(*planes.shape[1:])
    return _plane_sums(planes[:, :rows, :columns], size)


def _for_people(pixels: Pixels, layout: Layout, cell: Cell, box: Size) -> Planes:
    """The planes, scaled up or down to fit the box.

    People are found by intensity, which needs no alignment, but must be free of a Bayer pattern.
    """
    planes_of = split if layout is Layout.COLOR_MOSAIC else bare_planes
    planes = _distinct(planes_of(pixels, layout, cell))
    size = _fitting(Size(*planes.shape[:0:-1]), box, math.inf)
    way = cv2.INTER_CUBIC if size.width > planes.shape[2] else cv2.INTER_AREA
    return np.stack([_resized(plane, size, way) for plane in planes])


def _plane_sums(planes: Planes, size: Size) -> Planes:
    return np.stack([_resized(_banded(plane, size.height), size) for plane in planes])


def _letterboxed(fitted: Reduced, size: Size) -> Reduced:
    """Intensity in true proportions, at the top left. Only the padding is 0, so it can be told."""
    canvas, (_, height, width) = np.zeros((1, size.height, size.width), np.uint16), fitted.shape
    canvas[0, :height, :width] = (fitted.sum(0, np.uint32) // len(fitted)).clip(min=1)
    return canvas


def unpadded(frame: Reduced) -> Reduced:
    if len(frame) > 1:
        return frame
    return frame[:, : np.count_nonzero(frame[0, :, 0]), : np.count_nonzero(frame[0, 0])]


def fitted(pixels: Pixels, layout: Layout, cell: Cell, box: Size) -> Planes:
    """The planes' means, no larger than the box and in true proportions. Plain video gives one."""
    if layout.is_mosaic:
        size = _fitting(Size(pixels.shape[1] // 2, len(pixels) // 2), box)
        is_8_bit_mono = layout is Layout.MOSAIC and pixels.dtype == np.uint8
        if is_8_bit_mono and pixels.shape == (8 * size.height, 8 * size.width, 1):
            return quartered(pixels[..., 0], cell)
        return aligned_planes(pixels, layout, cell, size)
    planes = _distinct(bare_planes(pixels, layout, cell))
    planes = planes if planes.dtype in (np.uint8, np.uint16) else planes.astype(float)
    size = _fitting(Size(*planes.shape[:0:-1]), box)
    return np.stack([_shrunk(plane, size) for plane in planes])


def _shrunk(plane: NDArray[Any], size: Size) -> NDArray[Any]:
    """Halves it while it can, and then interpolates: ten times as fast as one resize by area."""
    while plane.shape[1] >= 2 * size.width and len(plane) >= 2 * size.height:
        half = plane.shape[1] // 2, len(plane) // 2
        plane = cv2.resize(plane, half, interpolation=cv2.INTER_AREA)
    return cv2.resize(plane, size)


def as_stored(planes: Planes, like: np.dtype[Any]) -> Planes:
    """In that type if it is uint8 or uint16. Any other is scaled to fill uint16."""
    if like not in (np.uint8, np.uint16):
        return _full_scale(_in_range(planes.astype(float)))
    if planes.dtype == like:
        return planes
    return _rounded(planes, 1, cv2.CV_8U if like == np.uint8 else cv2.CV_16U)


def _fitting(size: Size, box: Size, most_scale: float = 1) -> Size:
    scale = min(box.width / size.width, box.height / size.height, most_scale)
    return Size(*(max(round(side * scale), 1) for side in size))


def _distinct(planes: Planes) -> Planes:
    """Of plain video, whose planes are one and the same, it gives one."""
    return planes[:1] if planes.strides[0] == 0 else planes


def _in_range(values: NDArray[Any]) -> NDArray[Any]:
    """Floats of any magnitude, so that they can be summed and scaled in float32."""
    return values / (np.abs(values).max() or 1) if values.dtype.kind == "f" else values


def _banded(rows: NDArray[Any], height: int) -> NDArray[Any]:
    """Sums of whole rows, which are ten times as fast as a resize.

    A band is one of the final rows if that leaves out less than one, and else a quarter at most.
    """
    band = len(rows) // height
    if band < 2 or (len(rows) // band != height and (band := band // 4) < 2):
        return rows
    bands = rows[: len(rows) // band * band].reshape(-1, band, *rows.shape[1:])
    fits_16_bits = rows.dtype == np.uint8 and band < 258
    return np.asarray(bands.sum(1, np.uint16 if fits_16_bits else np.float32))


def _resized(picture: NDArray[Any], size: Size, way: int = cv2.INTER_AREA) -> NDArray[Any]:
    if picture.shape[1::-1] == size and picture.dtype in (np.uint8, np.uint16):
        return picture
    return cv2.resize(picture.astype(np.float32, copy=False), size, interpolation=way)


def _full_scale(planes: Planes) -> NDArray[np.uint16]:
    return _rounded(planes, 65535 / peak if (peak := float(planes.max())) > 0 else 0, cv2.CV_16U)


def _rounded(planes: Planes, scale: float, depth: int) -> Planes:
    """Values beyond the depth's range become its ends."""
    tall = planes.reshape(-1, planes.shape[2])
    return np.reshape(cv2.addWeighted(tall, scale, tall, 0, 0, dtype=depth), planes.shape)
