"""Which axis of an array is which: T is time, C the angles or colours, H height and W width.

Where an array has both angles and colours, the colours are S.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polaract.errors import ClipError
from polaract.polarization.layouts import Layout

_CHANNELS = (1, 3, 4)
_USUAL_PROPORTIONS = (1, 2448 / 2048, 5 / 4, 4 / 3, 3 / 2, 16 / 10, 16 / 9)


def checked_axes(axes: str, shape: tuple[int, ...]) -> str:
    if len(axes) != len(shape) or ("C" in axes and shape[axes.index("C")] not in _CHANNELS):
        raise ClipError(
            f"axes {axes} don't fit its shape {shape}; "
            "give a letter for each axis, and C only to one of length 1, 3 or 4"
        )
    return axes


def axes_of(
    shape: tuple[int, ...],
    layout: Layout | None,
    matlab: bool,
    sample: Callable[[int], NDArray[Any] | None],
) -> str:
    """Time comes first in Python and last in MATLAB. An array that looks otherwise is refused.

    `sample` gives the first few slices along an axis, and is called only in case of doubt.
    """
    axes = _by_channels(shape, layout)
    if (at := axes.find("THW")) < 0:
        return axes
    time_last = axes.replace("THW", "HWT")
    first, middle, last = shape[at : at + 3]
    sign = -1 if matlab else 1
    # Points against the usual order, from the shape and then from the values.
    too_narrow = 3 * last < middle and last < first
    doubt = by_shape = sign * (_likeness(first, middle) - _likeness(middle, last) + too_narrow)
    if abs(doubt) <= 1 and (values := sample(at + 2 * matlab)) is not None:
        vote = sign * _vote(values.reshape(-1, *values.shape[at:])[0])
        doubt += max(2 * vote, vote)  # It is better to ask than to misread.
        doubt += matlab and by_shape == vote == 0  # .mat files come from both languages.
    if doubt <= 0:
        return time_last if matlab else axes
    if matlab and by_shape > 0 and doubt > 1:  # It was saved from Python.
        return axes
    raise ClipError(
        f"its shape {shape} could be {first} frames of {last}x{middle}, or {last} frames of "
        f"{middle}x{first}; give axes as {axes} or {time_last}",
        needs=["axes"],
    )


def _by_channels(shape: tuple[int, ...], layout: Layout | None) -> str:
    one_plane = layout in (Layout.MOSAIC, Layout.COLOR_MOSAIC, Layout.QUAD, Layout.INTENSITY)
    match shape:
        case (_, _):
            return "HW"
        case (first, _, last) if last in _CHANNELS and first > 4:
            return "HWC"
        case (4, _, _) if not one_plane:
            return "CHW"
        case (_, _, _):
            return "THW"
        case (_, second, _, last) if second in _CHANNELS and last in _CHANNELS:
            pass
        case (4, _, _, 3) if not one_plane:
            return "CHWS"
        case (first, _, third, _) if third in _CHANNELS and first > 4 and shape[1] > 4:
            return "HWCT"
        case (_, _, _, last) if last in _CHANNELS:
            return "THWC"
        case (_, second, _, _) if second in _CHANNELS:
            return "TCHW"
        case (first, _, _, _) if first in _CHANNELS:
            return "CTHW"
        case (_, 4, _, _, 3):
            return "TCHWS"
    raise ClipError(
        f"its axes can't be told from its shape {shape}; give axes, a letter for each out of "
        "T, C, H and W, with C of length 1, 3 or 4",
        needs=["axes"],
    )


def _likeness(height: int, width: int) -> int:
    """How much two lengths look like a picture's: 2 for a sensor's usual proportions, 1 or 0."""
    if min(height, width) < 16 or not 0.5 < (ratio := width / height) < 2:
        return 0
    return 1 + any(abs(ratio / usual - 1) < 0.004 for usual in _USUAL_PROPORTIONS)


def _vote(values: NDArray[Any]) -> int:
    """1 if the third axis looks like time, -1 if the first does, and 0 if the values don't say.

    A mosaic's values alternate along its rows and columns. Otherwise time is the calmest axis.
    """
    if min(values.shape[:3]) < 3:
        return 0
    middle = tuple(slice(max(side // 2 - 128, 0), side // 2 + 128) for side in values.shape[:3])
    part = np.nan_to_num(values[middle].astype(np.float64))

    def change(axis: int, lag: int) -> float:
        along = np.moveaxis(part, axis, 0)
        # By the mean root, so that a small thing that moves counts for little.
        return float(np.sqrt(np.abs(along[lag:] - along[:-lag])).mean() ** 2)

    first, second, third = (change(axis, 2) for axis in range(3))
    alternates = int(change(0, 1) > 1.2 * first) - int(change(2, 1) > 1.2 * third)
    # Pictures often change less from row to row than along a row, so the first axis needs more.
    calm = int(third < 0.6 * min(first, second)) - int(first < 0.3 * min(second, third))
    return alternates or calm
