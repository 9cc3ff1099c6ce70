"""Where the four angles lie in a stored picture."""

from enum import StrEnum
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from polaract.errors import ClipError

ANGLES = (0, 45, 90, 135)

Pixels: TypeAlias = NDArray[Any]
"""A picture as stored: (H, W, C) of any number type. C is 1, 3 (RGB) or 4 (one an angle)."""

Planes: TypeAlias = NDArray[Any]
"""(4, H, W) of any number type and scale, linear in light, angles 0, 45, 90, 135."""

Cell: TypeAlias = tuple[int, int, int, int]
"""The angles at top left, top right, bottom left and bottom right."""

MIRRORED_ANGLES = [0, 3, 2, 1]  # In a mirror, 45 degrees become 135.
SONY_CELL: Cell = (90, 45, 135, 0)


class Layout(StrEnum):
    MOSAIC = "mosaic"
    COLOR_MOSAIC = "color-mosaic"
    QUAD = "quad"
    ANGLES = "angles"
    PHSPD = "phspd"
    INTENSITY = "intensity"

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        spelled = str(value).strip().lower().replace("_", "-").replace("colour", "color")
        return next((layout for layout in cls if layout == spelled), None)

    @property
    def is_mosaic(self) -> bool:
        return self.period > 1

    @property
    def period(self) -> int:
        """After how many pixels its filters repeat."""
        return {Layout.MOSAIC: 2, Layout.COLOR_MOSAIC: 4}.get(self, 1)


def shifted(cell: Cell, *, columns: bool, rows: bool) -> Cell:
    """The cell that a mirrored picture, or one cut at an odd offset, starts with."""
    a, b, c, d = cell
    if columns:
        a, b, c, d = b, a, d, c
    return (c, d, a, b) if rows else (a, b, c, d)


def bare_planes(pixels: Pixels, layout: Layout, cell: Cell = SONY_CELL) -> Planes:
    """Each angle's own pixels. It refuses a picture that can't have the layout."""
    height, width, channels = pixels.shape
    if layout is Layout.INTENSITY:
        return np.broadcast_to(grey(pixels), (4, height, width))
    if layout in (Layout.ANGLES, Layout.PHSPD):
        if channels != 4:
            raise ClipError(
                f"layout {layout} needs four planes, or files named by angle, "
                f"but the picture has {channels}"
            )
        return np.moveaxis(pixels, 2, 0)
    if channels == 4:
        raise ClipError(
            f"the picture has four planes, so its layout is angles and not {layout}", ["layout"]
        )

    picture, rows, columns = grey(pixels), height // 2, width // 2
    if min(height, width) < max(layout.period, 2) or (
        layout is Layout.QUAD and (height % 2 or width % 2)
    ):
        raise ClipError(f"a picture of {width}x{height} can't be split as {layout}")
    if layout is Layout.QUAD:
        tiles = picture.reshape(2, rows, 2, columns)
        return np.stack([tiles[y, :, x] for y, x in _corners(cell)])
    return np.stack([picture[y : 2 * rows : 2, x : 2 * columns : 2] for y, x in _corners(cell)])


def interleaved(planes: Planes, cell: Cell = SONY_CELL) -> Pixels:
    """The mosaic whose bare planes these are."""
    _, height, width = planes.shape
    mosaic = np.empty((2 * height, 2 * width, 1), planes.dtype)
    for plane, (y, x) in zip(planes, _corners(cell), strict=True):
        mosaic[y::2, x::2, 0] = plane
    return mosaic


def tiled(planes: Planes) -> NDArray[Any]:
    """The `quad` picture of four planes, with the tiles placed as in Sony's cell."""
    a, b, c, d = (planes[ANGLES.index(angle)] for angle in SONY_CELL)
    return np.block([[a, b], [c, d]])


def grey(pixels: Pixels) -> NDArray[Any]:
    """(H, W). Colour is weighted as a Bayer sensor weights it: (R + 2G + B) / 4."""
    if pixels.shape[2] == 1:
        return pixels[..., 0]
    weights = (0.25, 0.5, 0.25) if pixels.shape[2] == 3 else (0.25,) * 4
    return pixels @ np.array(weights, np.float32)


def _corners(cell: Cell) -> list[tuple[int, int]]:
    """Each angle's row and column in the cell."""
    return [divmod(cell.index(angle), 2) for angle in ANGLES]
