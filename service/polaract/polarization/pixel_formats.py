"""GenICam pixel formats, known by name: vendors' numeric ids collide."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from polaract.errors import CameraError
from polaract.polarization.layouts import SONY_CELL, Cell, Layout, Pixels, interleaved

_BAYER = "Bayer(?:RG|GR|GB|BG)"
_PLANAR = "PolarizedAngles_0d_45d_90d_135d"
_FAMILIES = {
    "Mono": None,  # Several makers send a mosaic under this name, so it says nothing.
    _BAYER: None,
    "PolarizeMono|PolarizedMono|Polarized": Layout.MOSAIC,
    f"Polarized{_BAYER}|{_BAYER}Polarized": Layout.COLOR_MOSAIC,
    f"{_PLANAR}_Mono": Layout.MOSAIC,
    f"{_PLANAR}_{_BAYER}": Layout.COLOR_MOSAIC,
}
_DEPTH = "(?P<depth>8|1[0246]|1[02]p|1[02]Packed)"


@dataclass(frozen=True)
class PixelFormat:
    depth: str
    layout: Layout | None
    bayer: bool
    planar: bool  # Whether each pixel is a cell of the mosaic, sorted by angle.

    @property
    def bits(self) -> int:
        return int(self.depth[:2])

    def unpack(
        self,
        payload: bytes | bytearray | memoryview,
        width: int,
        height: int,
        padding_x: int = 0,
        cell: Cell | None = SONY_CELL,
    ) -> Pixels:
        """A planar format becomes the mosaic that it came from, if given that one's `cell`."""
        channels = 4 if self.planar else 1
        stored_bits, decode = _PACKINGS[self.depth]
        # Without padding, packed rows run on, even from the middle of a byte.
        runs, count = (height, width * channels) if padding_x else (1, height * width * channels)
        run_bytes = -(-count * stored_bits // 8)
        needed = runs * (run_bytes + padding_x) - padding_x
        if len(payload) < needed:
            raise CameraError(
                f"a {width}x{height} frame needs {needed} bytes, but {len(payload)} came"
            )
        rows = np.ndarray((runs, run_bytes), np.uint8, payload, strides=(run_bytes + padding_x, 1))
        pixels: Pixels = decode(rows)[:, :count].reshape(height, width, channels)
        return interleaved(np.moveaxis(pixels, 2, 0), cell) if self.planar and cell else pixels


def pixel_format(name: str) -> PixelFormat | None:
    """None for a format that doesn't hold the sensor's own values, such as a computed DoP."""
    for family, layout in _FAMILIES.items():
        if match := re.fullmatch(f"(?:{family}){_DEPTH}", name):
            return PixelFormat(match["depth"], layout, "Bayer" in name, _PLANAR in name)
    return None


def _groups(rows: NDArray[np.uint8], size: int) -> list[NDArray[np.uint16]]:
    """The first, second, ... bytes of each group of `size` bytes."""
    whole = np.pad(rows, ((0, 0), (0, -rows.shape[1] % size)))
    return [whole[:, i::size].astype(np.uint16) for i in range(size)]


def _interleaved(*pixels: NDArray[Any]) -> NDArray[Any]:
    return np.stack(pixels, axis=2).reshape(len(pixels[0]), -1)


def _words(rows: NDArray[np.uint8]) -> NDArray[Any]:
    return np.ascontiguousarray(rows).view("<u2")


def _10p(rows: NDArray[np.uint8]) -> NDArray[Any]:
    a, b, c, d, e = _groups(rows, 5)
    return _interleaved(
        a | (b & 3) << 8, b >> 2 | (c & 15) << 6, c >> 4 | (d & 63) << 4, d >> 6 | e << 2
    )


def _12p(rows: NDArray[np.uint8]) -> NDArray[Any]:
    """The commonest packing, so it is tuned: three bytes become a word, and that two values."""
    whole = np.pad(rows, ((0, 0), (0, short))) if (short := -rows.shape[1] % 3) else rows
    pairs = cv2.cvtColor(whole.reshape(len(rows), -1, 3), cv2.COLOR_RGB2RGBA).view("<u4")
    second = pairs << 4
    second &= 0x0FFF0000
    pairs &= 0x0FFF
    pairs |= second
    return pairs.view("<u2").reshape(len(rows), -1)


def _10packed(rows: NDArray[np.uint8]) -> NDArray[Any]:
    a, b, c = _groups(rows, 3)
    return _interleaved(a << 2 | b & 3, c << 2 | b >> 4 & 3)


def _12packed(rows: NDArray[np.uint8]) -> NDArray[Any]:
    a, b, c = _groups(rows, 3)
    return _interleaved(a << 4 | b & 15, c << 4 | b >> 4)


# The bits that a value takes on the wire, and how to get it back.
_PACKINGS: dict[str, tuple[int, Callable[[NDArray[np.uint8]], NDArray[Any]]]] = {
    "8": (8, lambda rows: rows),
    **dict.fromkeys(("10", "12", "14", "16"), (16, _words)),
    "10p": (10, _10p),
    "12p": (12, _12p),
    "10Packed": (12, _10packed),
    "12Packed": (12, _12packed),
}
