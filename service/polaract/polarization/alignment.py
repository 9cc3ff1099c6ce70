"""Moving a mosaic's four angles to its cells' centres, while it is averaged down to any size.

A cell's four pixels look at four different points. Taken as one, they make every edge in
unpolarized light read as polarized, and averaging alone doesn't cure that.
"""

from functools import lru_cache
from itertools import pairwise
from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from polaract.polarization.layouts import (
    ANGLES,
    SONY_CELL,
    Cell,
    Layout,
    Pixels,
    Planes,
    bare_planes,
    grey,
)

Array: TypeAlias = NDArray[Any]
Taps: TypeAlias = tuple[float, ...]
"""Weights of an angle's pixels from the previous one on, in a cell's top row or left column.

They move it a quarter of its own pixel. The cell's other row and column take them in reverse.
"""

MONO: Taps = (1 / 16, 10 / 16, 5 / 16)
# Also a mean of two neighbours. Any 2x2 block of a Bayer pattern holds R, G, G and B, so that its
# mean is free of the pattern.
COLOUR: Taps = (1 / 64, 23 / 64, 31 / 64, 9 / 64)
_TAPS = {Layout.MOSAIC: MONO, Layout.COLOR_MOSAIC: COLOUR}

_LEAST_BAND = 4  # Sums of fewer rows save nothing.
# The fastest sizes of a matrix's pieces, in cells: read, and written down and across.
_READ, _WRITTEN_DOWN, _WRITTEN_ACROSS = 48, 4, 16


def split(pixels: Pixels, layout: Layout, cell: Cell = SONY_CELL) -> Planes:
    """A mosaic's planes are aligned to its cells' centres, and so are floats."""
    bare = bare_planes(pixels, layout, cell)
    if not layout.is_mosaic:
        return bare
    planes, taps = np.empty(bare.shape, np.result_type(bare, np.float32)), _TAPS[layout]
    for angle, given, plane in zip(ANGLES, bare, planes, strict=True):
        down, across = (np.array(taps[:: 1 - 2 * side]) for side in divmod(cell.index(angle), 2))
        cv2.sepFilter2D(given.astype(plane.dtype, copy=False), -1, across, down, plane, (1, 1))
    return planes


def aligned_planes(mosaic: Pixels, layout: Layout, cell: Cell, size: tuple[int, int]) -> Planes:
    """Averaged by area to that width and height."""
    whole = grey(mosaic[: len(mosaic) // 2 * 2, : mosaic.shape[1] // 2 * 2])
    small = _aligned(whole, _TAPS[layout], *size)
    return bare_planes(small[..., None], Layout.MOSAIC, cell)


def quartered(mosaic: Array, cell: Cell) -> Planes:
    """Aligned means of 4x4 cells, from 8 bits to 8 bits: an event's clip of the usual sensor.

    It works in integers, twice as fast as `aligned_planes`. It aligns with two taps in place of
    three, which leaves sharp edges slightly more polarized.
    """
    planes = np.empty((4, len(mosaic) // 8, mosaic.shape[1] // 8), np.uint8)
    for row in (0, 1):
        columns = cv2.transpose(_sums_of_four(mosaic[row::2], row))
        for column in (0, 1):
            means = cv2.convertScaleAbs(_sums_of_four(columns[column::2], column), alpha=1 / 256)
            cv2.transpose(means, planes[ANGLES.index(cell[2 * row + column])])
    return planes


def _sums_of_four(rows: Array, side: int) -> Array:
    """Sums each four rows, moved by a quarter row, and times 4 so that they stay integers.

    `side` is 0 for the cells' top rows, and 1 for their bottom ones, which move the other way.
    """
    cut, sums, *others = (rows[n::4].astype(np.uint16) for n in range(4)[:: 1 - 2 * side])
    for other in (cut, *others):
        sums += other
    sums *= 4
    own, beyond = (np.s_[1:], np.s_[:-1]) if side else (np.s_[:-1], np.s_[1:])
    sums[own] -= cut[own]
    sums[own] += cut[beyond]
    return sums


def _aligned(mosaic: Array, taps: Taps, width: int, height: int) -> Array:
    """Returns an aligned mosaic of `width` by `height` cells, as floats in the same scale."""
    kind, cells = np.result_type(mosaic, np.float32), len(mosaic) // 2
    band = max(cells // height, 1)
    if cells // band == height:  # The few rows left over are dropped.
        mosaic = mosaic[: 2 * (cells := band * height)]
    if taps is MONO and mosaic.dtype in (np.uint8, np.uint16, np.float32) and band >= _LEAST_BAND:
        rows, summed = _band_sums(mosaic, height), cells / height
    else:
        rows, summed = np.empty((2 * height, mosaic.shape[1]), kind), 1
        for source, weights, target in _pieces(cells, height, taps, _WRITTEN_DOWN):
            np.matmul(weights.T, mosaic[source].astype(kind, copy=False), out=rows[target])
    small = np.empty((2 * height, 2 * width), rows.dtype)
    for source, weights, target in _pieces(mosaic.shape[1] // 2, width, taps, _WRITTEN_ACROSS):
        np.matmul(rows[:, source], weights, out=small[:, target])
    return np.divide(small, summed, out=small) if summed > 1 else small


def _band_sums(mosaic: Array, count: int) -> Array:
    """Sums of whole rows of cells in so many bands, which are far faster than the matrix.

    Moving the rows by a quarter only carries parts of those at a border to its other side.
    """
    cells = mosaic.reshape(len(mosaic) // 2, -1)
    starts, crossing = _borders(len(cells), count)
    sums = np.empty((count, cells.shape[1]), np.float32)
    for band, (start, stop) in enumerate(pairwise(starts)):
        cv2.reduce(cells[start:stop], 0, cv2.REDUCE_SUM, sums[band : band + 1], cv2.CV_32F)
    sums = sums.reshape(2 * count, -1)
    for rows, parts in crossing:
        moved = mosaic[rows].astype(np.float32)
        moved *= parts
        sums += moved[2:]
        sums -= moved[:-2]
    return sums


@lru_cache(64)
def _borders(cells: int, count: int) -> tuple[list[int], list[tuple[Array, Array]]]:
    """The row of cells at each band's border, and the rows that cross it, with their weights."""
    starts, within = np.divmod(np.arange(count + 1)[:, None] * cells / count, 1)
    crossing = [
        ((0, -1), np.hstack([0.25 + 0.75 * within, 0.25 * within - 0.25])),
        ((1, 0), within * (0.25, 0.75)),
    ]
    return starts.astype(int).ravel().tolist(), [
        (
            (2 * _mirrored(starts.astype(int) + rows, cells) + (0, 1)).ravel(),
            parts.reshape(-1, 1).astype(np.float32),
        )
        for rows, parts in crossing
        if parts.any()
    ]


@lru_cache(512)
def _pieces(cells: int, count: int, taps: Taps, most: int) -> list[tuple[slice, Array, slice]]:
    """The matrix that aligns and resizes one axis from `cells` to `count`, in dense pieces.

    A piece is its input slice, its weights and its output slice, of at most `most` cells.
    """
    pieces, step = [], min(max(_READ * count // cells, 1), most)
    for start in range(0, count, step):
        stop = min(start + step, count)
        borders = np.arange(start, stop + 1)[:, None] * cells / count
        own = np.arange(start * cells // count, -(-stop * cells // count))
        shares = np.diff((borders - own).clip(0, 1), axis=0) * count / cells
        read = _mirrored(own + np.arange(len(taps))[:, None] - 1, cells)
        low, high = int(read.min()), int(read.max()) + 1
        chosen = np.eye(high - low)[read - low]
        weights = np.zeros((high - low, 2, stop - start, 2), np.float32)
        for side, own_taps in enumerate([taps, taps[::-1]]):
            weights[:, side, :, side] = (shares @ np.tensordot(own_taps, chosen, 1)).T
        source, target = slice(2 * low, 2 * high), slice(2 * start, 2 * stop)
        pieces.append((source, weights.reshape(-1, 2 * (stop - start)), target))
    return pieces


def _mirrored(places: Array, count: int) -> Array:
    """Reflects indices at the picture's edges, which keeps a Bayer pattern in step."""
    return np.asarray(abs(count - 1 - abs(count - 1 - abs(places))).clip(max=count - 1))
