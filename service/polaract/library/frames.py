"""Frames for notebooks: the four angles, Stokes values, false colour, and reading a clip."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Literal, Unpack

import numpy as np
from numpy.typing import NDArray

from polaract.arguments import ArrayOrPath, ClipKeywords, FormatKeywords, as_array
from polaract.clips.frame import Frame
from polaract.errors import SettingError
from polaract.library.clips import clip_of
from polaract.polarization import stokes as arithmetic
from polaract.polarization.layouts import Planes, bare_planes
from polaract.polarization.stokes import Light
from polaract.polarization.views import View, overview, render

_ANY_FPS = 1000  # For callers that don't use the frames' times.


def read_frames(
    clip: ArrayOrPath, **options: Unpack[ClipKeywords]
) -> Iterator[tuple[Planes, float]]:
    """Yields each frame's (4, H, W) planes and its time in seconds, which `Pipeline` takes.

    It decodes one frame at a time, so a clip may be of any length. A clip with one plane needs
    `layout`, such as "mosaic" or "intensity", and one without timestamps needs `fps`.
    """
    for frame in replace(clip_of(clip, options), read_ahead=True).frames(polarized=True):
        yield np.require(frame.planes(), requirements=["C", "O", "W"]), frame.time_s


def split_angles(
    picture: ArrayOrPath,
    layout: str = "mosaic",
    *,
    aligned: bool = True,
    **options: Unpack[FormatKeywords],
) -> Planes:
    """Splits an (H, W) mosaic into (4, H/2, W/2) planes, of the angles 0, 45, 90 and 135.

    They are floats in the mosaic's own scale, and aligned to the centres of its cells, so that
    edges don't read as polarized. `aligned=False` gives the bare pixels, without any calibration.

    A stack of frames gives (T, 4, H/2, W/2). `layout` may also be "color-mosaic", "quad", or
    "intensity" for a plain grey or RGB picture, which gives four equal planes. `cell` gives the
    mosaic's angles by rows, if they aren't Sony's (90, 45, 135, 0).
    """
    return _read_whole(picture, {"layout": layout, **options}, Frame.planes if aligned else _bare)


def stokes(planes: ArrayOrPath, **options: Unpack[ClipKeywords]) -> Light:
    """Returns `s0`, `s1`, `s2`, `dop`, `aop_degrees` and `without_glare` for each pixel.

    It takes (4, H, W) planes, a (T, 4, H, W) stack, or one pixel's four values. A file, or an
    array of another shape, is read as `read_frames` reads it.
    """
    values = _planes(planes, options)
    return Light(*arithmetic.stokes(np.moveaxis(values, 1, 0) if values.ndim == 4 else values))


def false_color(
    planes: ArrayOrPath,
    view: Literal["aop", "dop", "intensity", "no-glare", "angles", "overview"] = "aop",
    **options: Unpack[ClipKeywords],
) -> NDArray[np.uint8]:
    """Draws what `stokes` takes as an (H, W, 3) RGB picture, or a stack as (T, H, W, 3).

    In "aop", hue is the angle, and fades where polarization is weak or within the noise.
    "no-glare" is the least that any polarizer would pass. "angles" tiles the four planes,
    and "overview" has every view, with legends.
    """
    if view not in (views := [*View, "overview"]):
        raise SettingError(f"view must be one of {', '.join(views)} (got {view!r})")

    def drawn(frame: Planes) -> NDArray[np.uint8]:
        picture = overview(frame) if view == "overview" else render(frame, View(view))
        return np.ascontiguousarray(picture[..., ::-1])

    values = _planes(planes, options)
    values = values.reshape(4, 1, 1) if values.ndim == 1 else values
    return np.stack(list(map(drawn, values))) if values.ndim == 4 else drawn(values)


def _planes(source: ArrayOrPath, options: Mapping[str, Any]) -> Planes:
    """Arrays that are planes already aren't checked as a clip is, so any numbers can be tried."""
    if not isinstance(source, str | os.PathLike):
        match (source := as_array(source)).shape:
            case (4,) | (4, _, _) | (_, 4, _, _) if source.size and not options:
                return source
    return _read_whole(source, options)


def _bare(frame: Frame) -> Planes:
    return bare_planes(frame.pixels(), frame.layout, frame.cell)


def _read_whole(
    source: ArrayOrPath,
    options: Mapping[str, Any],
    planes_of: Callable[[Frame], Planes] = Frame.planes,
) -> Planes:
    """Returns a clip as (T, 4, H, W), and a single picture as (4, H, W)."""
    stacked = False
    if not isinstance(source, str | os.PathLike):
        stacked = (source := as_array(source)).shape[:1] == (1,)
    clip = replace(clip_of(source, options), fallback_fps=_ANY_FPS)
    frames = np.stack([planes_of(frame) for frame in clip.frames(polarized=True)])
    return frames if stacked or len(frames) > 1 else frames[0]
