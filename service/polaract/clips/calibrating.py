"""Measuring a sensor's calibration on a dark clip and a flat one, which are checked first."""

from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice

import cv2
import numpy as np

from polaract.clips.calibration import Calibration
from polaract.clips.frame import Frame
from polaract.clips.reader import Clip
from polaract.errors import ClipError
from polaract.polarization.layouts import Layout, Pixels, bare_planes
from polaract.polarization.pixel_formats import pixel_format
from polaract.polarization.stokes import dop, stokes

MOST_FRAMES = 1000

# As shares of the pixels' range.
_BRIGHTEST_DARK, _DIMMEST_FLAT, _HOT = 0.15, 0.2, 1 / 32
_MOST_DOP = 0.04  # Real sensors' angles differ in gain by a percent or two.
_MOST_BAD, _MOST_CLIPPED = 0.01, 0.005  # Shares of the pixels.
_DEAD = 0.3  # By this share a pixel's gain may differ from its neighbours'.


@dataclass(frozen=True)
class _Mean:
    name: str
    first: Frame
    pixels: Pixels
    clipped: Pixels  # In any frame.
    top: int


def calibrate(dark_clip: Clip, flat_clip: Clip | None) -> Calibration:
    dark, flat = _mean(dark_clip), flat_clip and _mean(flat_clip)
    pixels, top = dark.first.pixels(), max(dark.top, flat.top if flat else 0)
    if flat and (flat.pixels.shape, flat.first.pixels().dtype) != (pixels.shape, pixels.dtype):
        raise ClipError("the dark and the flat clip differ in size or bit depth")
    # Of 16-bit numbers, only the pixel format or the flat clip shows how many bits are used.
    known = bool(flat or dark.first.bits or pixels.itemsize == 1)
    black = float(np.median(dark.pixels))
    top = top if known else max(top, round(16 * black))
    low, high = np.percentile(dark.pixels, [2, 98])
    if (known and black > _BRIGHTEST_DARK * top) or high - low > 2 * _HOT * top:
        raise ClipError(f"{dark.name} is not dark; film it with the lens capped")
    bad = dark.pixels > black + _HOT * top
    gain = np.ones_like(dark.pixels)
    if flat:
        gain, dead = _gain(flat, flat.pixels - dark.pixels, ~bad)
        bad |= dead
    if bad.mean() > _MOST_BAD:
        raise ClipError(
            f"{bad.mean():.1%} of the pixels seem hot or dead. Check the layout, cap the lens "
            "tightly for the dark clip, and film the flat one out of focus"
        )
    gain[bad] = 1
    depths = 8 * pixels.itemsize, top.bit_length() * known
    return Calibration(dark.pixels, gain, bad, dark.first.layout.value, *depths)


def _gain(flat: _Mean, light: Pixels, usable: Pixels) -> tuple[Pixels, Pixels]:
    """Checks the flat clip, and returns each pixel's gain and whether it is dead or stuck."""
    if (clipped := flat.clipped[usable].mean()) > _MOST_CLIPPED:
        raise ClipError(f"{flat.name} is clipped in {clipped:.1%} of its pixels; expose it less")
    level = float(light[usable].mean())
    if level < _DIMMEST_FLAT * flat.top or np.percentile(light, 1) < level / 10:
        raise ClipError(
            f"{flat.name} is too dark, in whole or in part; expose it to about half of the range"
        )
    planes = bare_planes(light, flat.first.layout, flat.first.cell)
    ninths = np.stack([cv2.resize(x, (3, 3), interpolation=cv2.INTER_AREA) for x in planes])
    if (degree := dop(stokes(ninths)).max()) > _MOST_DOP:
        raise ClipError(
            f"{flat.name} is polarized, with a DoP of up to {degree:.2f}. Screens, the sky and "
            "glossy things are; film through a diffuser, such as white paper on the lens"
        )
    usual, period = np.empty_like(light), flat.first.layout.period
    for y, x, channel in np.ndindex(period, period, light.shape[2]):
        alike = np.s_[y::period, x::period, channel]
        usual[alike] = cv2.medianBlur(np.ascontiguousarray(light[alike]), 5)
    dead = flat.clipped | (abs(light - usual) > _DEAD * usual)
    return light / _shading(np.where(dead, usual, light), flat.first), dead


def _shading(light: Pixels, like: Frame) -> Pixels:
    """What all angles share over a wide area, as from a lens's dark corners or an uneven lamp.

    It is left in the pictures: it changes no DoP, and making up for it would overflow a recording.
    """
    smooth = cv2.blur(bare_planes(light, like.layout, like.cell).mean(0), (16, 16))
    if like.layout is Layout.QUAD:
        return np.tile(smooth, (2, 2))[..., None]
    return np.asarray(cv2.resize(smooth, light.shape[1::-1]))[..., None]


def _mean(clip: Clip) -> _Mean:
    name, clip = str(clip.path), replace(clip, fps=1000, calibration=None, black_level=None)
    # Here a pixel format alone gives the depth, but the reader would take the files for raw ones.
    readable = clip if clip.frame_size else replace(clip, pixel_format=None)
    with closing(readable.frames(polarized=True)) as frames:
        first, count = next(frames), 1
        if first.lossy or first.calibrated or first.pixels().dtype.kind == "f":
            raise ClipError(
                f"{name} is compressed with loss, calibrated or in floats; a calibration needs "
                "the sensor's own values, as the snapshot view `sensor` gives them"
            )
        total, peak = first.pixels().astype(np.float64), first.pixels()
        for frame in islice(frames, MOST_FRAMES - 1):
            total += frame.pixels()
            count, peak = count + 1, np.maximum(peak, frame.pixels())
    if form := pixel_format(clip.pixel_format or ""):
        first = replace(first, bits=form.bits)
    brightest = replace(first, pixels=lambda: peak)
    clipped, top = brightest.saturated(), brightest.top()
    assert clipped is not None
    return _Mean(name, first, (total / count).astype(np.float32), clipped, top)
