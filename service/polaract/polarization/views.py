"""Pictures for people: the four angles, intensity, and AoP and DoP in false colour."""

from enum import StrEnum
from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from polaract.polarization.exposure import Exposure
from polaract.polarization.layouts import ANGLES, Planes
from polaract.polarization.stokes import aop_degrees, dop, dop_noise, stokes, without_glare

Picture: TypeAlias = NDArray[Any]
"""(H, W, 3) uint8, blue first."""

Box: TypeAlias = tuple[int, int, int, int]
"""Left, top, right and bottom, in a plane's pixels."""

FULL_COLOUR_DOP = 0.25


class View(StrEnum):
    INTENSITY = "intensity"
    AOP = "aop"
    DOP = "dop"
    NO_GLARE = "no-glare"
    ANGLES = "angles"


def render(planes: Planes, view: View) -> Picture:
    if view is View.ANGLES:
        return sheet(list(map(titled, _greys(planes), (f"{angle} deg" for angle in ANGLES))), 2)
    vector = stokes(planes)
    if view is View.INTENSITY:
        return _greys(vector[:1])[0]
    if view is View.DOP:
        return _dop_colours(dop(vector))
    if view is View.NO_GLARE:
        return _greys(without_glare(vector)[None])[0]
    return _aop_colours(aop_degrees(vector), dop(vector) - 2 * dop_noise(planes))


def exposure_picture(exposure: Exposure) -> Picture:
    """Intensity in its true share of the range, with clipped pixels red and too dark ones blue."""
    picture = _greys(exposure.planes.mean(0)[None], exposure.top)[0]
    picture[exposure.dark], picture[exposure.clipped > 0] = (255, 110, 40), (60, 60, 255)
    return picture


def overview(planes: Planes, box: Box | None = None, tile_width: int = 480) -> Picture:
    """The four angles above intensity, AoP, DoP and their legends."""
    size = (tile_width, max(round(tile_width * planes.shape[1] / planes.shape[2]), 200))
    tiles = [
        titled(cv2.resize(picture, size, interpolation=cv2.INTER_AREA), title)
        for picture, title in [
            *zip(_greys(planes), (f"{angle} deg" for angle in ANGLES), strict=True),
            (render(planes, View.INTENSITY), "intensity"),
            (render(planes, View.AOP), "AoP"),
            (render(planes, View.DOP), "DoP"),
        ]
    ]
    if box:
        corners = (np.reshape(box, (2, 2)) * size // planes.shape[:0:-1]).tolist()
        for tile in tiles:
            cv2.rectangle(tile, corners[0], corners[1], (0, 255, 0))
    return sheet([*tiles, _legends(*size)], 4)


def with_heat(picture: Picture, heat: NDArray[Any]) -> Picture:
    """Lays a map of any size, from 0 to 1, over the picture in colour."""
    heat = cv2.resize(heat, picture.shape[1::-1], interpolation=cv2.INTER_CUBIC).clip(0, 1)
    colours = cv2.applyColorMap((255 * heat).astype(np.uint8), cv2.COLORMAP_TURBO)
    opacity = 0.65 * heat[..., None] ** 0.7
    return np.asarray(picture * (1 - opacity) + colours * opacity, np.uint8)


def sheet(tiles: list[Picture], across: int) -> Picture:
    return np.vstack([np.hstack(tiles[at : at + across]) for at in range(0, len(tiles), across)])


def png(picture: Picture) -> bytes:
    return cv2.imencode(".png", picture)[1].tobytes()


def jpeg(picture: Picture) -> bytes:
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 88])[1].tobytes()


def _greys(planes: Planes, white: float = 0) -> list[Picture]:
    """All on one scale, so that they can be compared, and with a gamma for the eye."""
    white = white or float(np.percentile(planes[:, ::4, ::4], 99.8))
    levels = (planes / (white if white > 0 else 1)).clip(0, 1) ** (1 / 1.8) * 255
    return [cv2.cvtColor(level.astype(np.uint8), cv2.COLOR_GRAY2BGR) for level in levels]


def _aop_colours(angle: NDArray[Any], degree: NDArray[Any]) -> Picture:
    """Hue is the angle, and brightness rises with the degree."""
    value = (degree / FULL_COLOUR_DOP).clip(0, 1) * 255
    hsv = np.dstack([angle, np.full_like(angle, 220), value]).astype(np.uint8)
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR)


def _dop_colours(degree: NDArray[Any]) -> Picture:
    # The root spreads out the low degrees that most scenes consist of.
    levels: Picture = (np.sqrt(degree) * 255).astype(np.uint8)
    return np.asarray(cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO))


def _legends(width: int, height: int) -> Picture:
    canvas = np.full((height, width, 3), 24, np.uint8)
    ramp = np.tile(np.linspace(0, 1, width - 80, endpoint=False), (22, 1))
    bars = [
        ("AoP, degrees", _aop_colours(ramp * 180, np.ones_like(ramp)), (0, 45, 90, 135, 180)),
        ("DoP", _dop_colours(ramp), (0, 0.25, 0.5, 0.75, 1)),
    ]
    for row, (title, bar, ticks) in enumerate(bars):
        top = height // 2 - 60 + 90 * row
        canvas[top : top + 22, 40:-40] = bar
        _write(canvas, title, 40, top - 8)
        for place, tick in enumerate(ticks):
            _write(canvas, str(tick), 40 + place * (width - 80) // 4 - 5 * len(str(tick)), top + 42)
    return canvas


def titled(picture: Picture, title: str) -> Picture:
    picture[:28, : 16 + 10 * len(title)] //= 4
    _write(picture, title, 8, 20)
    return picture


def _write(picture: Picture, text: str, x: int, y: int) -> None:
    cv2.putText(picture, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (255,) * 3, 1, cv2.LINE_AA)
