"""The arguments that the library and the client share: a clip, its options and its zones."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

from polaract.errors import ClipError, SettingError
from polaract.polarization.boxes import Box

AnyPath: TypeAlias = str | os.PathLike[str]

ArrayOrPath: TypeAlias = ArrayLike | Iterable[ArrayLike] | AnyPath
"""A file or folder, an array, or a list or an iterator of frames."""

Boxes: TypeAlias = Mapping[str, Sequence[float]]
"""Each zone's name, and its X, Y, W, H in fractions of the picture."""


class FormatKeywords(TypedDict, total=False):
    """How the pixels are stored. `ClipOptions` describes and checks each."""

    cell: Sequence[int] | str | None
    axes: str | None
    series: str | None
    frame_size: tuple[int, int] | str | None
    pixel_format: str | None
    color_range: Literal["full", "limited"] | None
    calibration: AnyPath | None
    black_level: float | None


class ClipKeywords(FormatKeywords, total=False):
    """Each is needed only where the clip doesn't say it, and the error then asks for it by name."""

    layout: str | None
    fps: float | None


def checked_boxes(zones: Boxes | None) -> dict[str, Box]:
    if zones is None:
        return {}
    if not (isinstance(zones, Mapping) and all(np.ndim(box) == 1 for box in zones.values())):
        raise SettingError('zones must give each name a box, as in {"left": (0, 0, 0.5, 1)}')
    return {name: Box.of(box) for name, box in zones.items()}


def as_array(frames: Any) -> NDArray[Any]:
    """Returns an array as it is, and stacks a list or an iterator of frames."""
    frames = list(frames) if isinstance(frames, Iterator) else frames
    try:
        values = np.asarray(frames)
    except ValueError as error:
        raise ClipError("the frames must be arrays of one shape") from error
    if values.dtype.kind not in "buif":
        given = (
            f"{type(frames).__name__} of {values.dtype}" if values.ndim else type(frames).__name__
        )
        raise ClipError(f"expected a path or an array of real numbers, and got {given}")
    return values
