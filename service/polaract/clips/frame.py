"""A frame, whether it comes from a file or a camera."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from typing import TypeAlias

import cv2
import numpy as np

from polaract.clips.limits import Limits
from polaract.polarization.alignment import split
from polaract.polarization.boxes import Box
from polaract.polarization.correction import Correction
from polaract.polarization.exposure import Exposure
from polaract.polarization.layouts import SONY_CELL, Cell, Layout, Pixels, Planes, bare_planes
from polaract.polarization.reduce import Reduced, Reduction, Size, as_stored, fitted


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
    correction: Correction | None = None  # Applied by the methods; `pixels` stays uncorrected.
    calibrated: bool = False  # By `correction`, or before it was recorded.

    def planes(self) -> Planes:
        return self._measured(split)

    def reduced(self, reduction: Reduction) -> Reduced:
        return reduction(self.pixels(), self.layout, self.cell, self.correction)

    def within(self, box: Size) -> Planes:
        """The planes to show or record: fitted into the box, in 8 or 16 bits."""
        planes = as_stored(self._measured(fitted, box), self.pixels().dtype)
        return np.broadcast_to(planes, (4, *planes.shape[1:]))

    def exposure(self, box: Size) -> Exposure:
        planes = self._measured(fitted, box).astype(np.float32)
        clipped: Pixels = np.zeros(planes.shape[1:], np.float32)
        if (full := self.saturated()) is not None:
            any_angle = np.asarray(bare_planes(full, self.layout).any(0), np.float32)
            clipped = cv2.resize(any_angle, planes.shape[:0:-1], interpolation=cv2.INTER_AREA)
        return Exposure(np.broadcast_to(planes, (4, *clipped.shape)), clipped, self.top())

    def _measured(self, measure: Callable[..., Planes], *more: Hashable) -> Planes:
        if self.correction:
            return self.correction.measured(measure, self.pixels(), self.layout, self.cell, *more)
        return measure(self.pixels(), self.layout, self.cell, *more)

    def top(self) -> int:
        """The highest value that a pixel can have. Floats have no known range, and give 0."""
        if (pixels := self.pixels()).dtype.kind == "f":
            return 0
        if self.bits:
            return (1 << self.bits) - 1
        # Files rarely say how many of their bits are used: take the least depth that fits.
        used = 8 if pixels.itemsize == 1 else max(int(pixels.max()).bit_length(), 10)
        return (1 << (used + used % 2)) - 1

    def saturated(self) -> Pixels | None:
        """Which values are in the top 1/256 of the range. None for floats and corrected files."""
        if self.calibrated and not self.correction:
            return None
        pixels = (
            self.correction.bad_pixels_replaced(self.pixels()) if self.correction else self.pixels()
        )
        return pixels >= top - (top >> 8) if (top := self.top()) else None

    def saturated_share(self) -> float | None:
        return None if (full := self.saturated()) is None else np.count_nonzero(full) / full.size


Frames: TypeAlias = Callable[[], Iterable[Frame]]
"""Reads a clip from its start."""


def cropped(frame: Frame, box: Box | None) -> Frame:
    """Returns the part of the frame at full resolution. A mosaic is cut between its cells."""
    if box is None:
        return frame
    layout = Layout.ANGLES if frame.layout is Layout.QUAD else frame.layout
    where = frame.layout, frame.cell, box
    pixels = once(lambda: _cut(frame.pixels(), *where))
    correction = frame.correction and frame.correction.part(_cut, *where)
    return replace(frame, pixels=pixels, layout=layout, correction=correction)


def _cut(pixels: Pixels, layout: Layout, cell: Cell, box: Box) -> Pixels:
    if layout is Layout.QUAD:
        pixels = np.moveaxis(bare_planes(pixels, layout, cell), 0, 2)
    return pixels[box.slices(len(pixels), pixels.shape[1], 2 if layout.is_mosaic else 1)]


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
    bits: int | None = None
    calibrated: bool = False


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
