"""A frame, whether it comes from a file or a camera."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TypeAlias

import numpy as np

from polaract.clips.limits import Limits
from polaract.polarization.boxes import Box
from polaract.polarization.layouts import SONY_CELL, Cell, Layout, Pixels, Planes, split
from polaract.polarization.reduce import Reduced, Reduction


@dataclass(frozen=True)
class Frame:
    """`pixels` is a function, so that a frame which nothing uses is never unpacked."""

    index: int
    time_s: float
    pixels: Callable[[], Pixels]
    layout: Layout
    cell: Cell = SONY_CELL
    bits: int | None = None
    lossy: bool = False  # Coded as JPEG or as most video is, which damages polarization.

    def planes(self) -> Planes:
        return split(self.pixels(), self.layout, self.cell)

    def reduced(self, reduction: Reduction) -> Reduced:
        return reduction(self.pixels(), self.layout, self.cell)

    def saturated(self) -> Pixels | None:
        """Which values are in the top 1/256 of the range. Floats have no known range."""
        pixels = self.pixels()
        if pixels.dtype.kind == "f":
            return None
        # Files rarely say how many of their bits are used: take the least depth that fits.
        used = 8 if pixels.itemsize == 1 else max(int(pixels.max()).bit_length(), 10)
        bits = self.bits or used + used % 2
        return pixels >= 255 << (bits - 8)

    def saturated_share(self) -> float | None:
        return None if (full := self.saturated()) is None else np.count_nonzero(full) / full.size


Frames: TypeAlias = Callable[[], Iterable[Frame]]
"""Reads a clip from its start."""


def cropped(frame: Frame, box: Box | None) -> Frame:
    """Returns the part of the frame at full resolution. A mosaic is cut between its cells."""
    if box is None:
        return frame
    layout = Layout.ANGLES if frame.layout is Layout.QUAD else frame.layout
    return replace(frame, pixels=cache(partial(_cut, frame, box)), layout=layout)


def _cut(frame: Frame, box: Box) -> Pixels:
    pixels = np.moveaxis(frame.planes(), 0, 2) if frame.layout is Layout.QUAD else frame.pixels()
    cell = 2 if frame.layout in (Layout.MOSAIC, Layout.COLOR_MOSAIC) else 1

    def span(start: float, length: float, side: int) -> slice:
        cells = side // cell
        first = max(min(round(start * cells), cells - 2), 0)
        last = min(max(round((start + length) * cells), first + 2), cells)
        return slice(cell * first, cell * last)

    return pixels[span(box.y, box.height, len(pixels)), span(box.x, box.width, pixels.shape[1])]


@dataclass(frozen=True)
class Stored:
    """A frame with only what its file says of it."""

    pixels: Callable[[], Pixels]
    time_s: float | None = None
    layout: Layout | None = None
    cell: Cell | None = None
    lossy: bool = False
    decoded: bool = False  # Whether its faults have been found without a call of `pixels`.
    colour: bool = False  # Whether the format calls a fourth channel alpha.
    slot: int | None = None  # Frame periods since the first frame, where some frames are missing.


@dataclass(frozen=True)
class Hints:
    """What the readers of each format are told. `ClipOptions` describes the user's part."""

    limits: Limits
    layout: Layout | None
    plain: bool  # Plain video may be turned and scaled, which would spoil polarization.
    read_ahead: bool
    fps: float | None
    axes: str | None
    series: str | None
    frame_size: tuple[int, int] | None
    pixel_format: str | None
    color_range: str | None


def once(load: Callable[[], Pixels]) -> Callable[[], Pixels]:
    """As functools.cache, which takes longer to set up than a small frame takes to decode."""
    pixels: Pixels | None = None

    def loaded() -> Pixels:
        nonlocal pixels
        if pixels is None:
            pixels = load()
        return pixels

    return loaded
