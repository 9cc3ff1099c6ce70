"""From a caller's arguments to a `Clip`."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polaract.arguments import AnyPath, ArrayOrPath, as_array
from polaract.clips.arrays import Array, read_array, sliced
from polaract.clips.frame import Hints, Stored
from polaract.clips.options import ClipOptions
from polaract.clips.reader import Clip
from polaract.polarization.layouts import SONY_CELL, Cell


@dataclass(frozen=True)
class ArrayClip(Clip):
    """A clip whose path may name one of `arrays`. That is read and checked as a .npy file is."""

    arrays: Mapping[Path, NDArray[Any]] = field(default_factory=dict, compare=False, repr=False)

    def times_s(self) -> NDArray[np.float64]:
        if self.path not in self.arrays:
            return super().times_s()
        frames = replace(self, name=self.path.name).frames(polarized=False)
        return np.array([frame.time_s for frame in frames])

    def _read(self, hints: Hints) -> Iterator[Stored]:
        if (values := self.arrays.get(self.path)) is None:
            return super()._read(hints)
        array = Array(values.shape, values.dtype, partial(sliced, values), (1,) * values.ndim)
        return read_array(array, hints)


def clip_of(source: ArrayOrPath, options: Mapping[str, Any], cell: Cell = SONY_CELL) -> Clip:
    """`cell` holds unless the options give one."""
    if isinstance(source, str | os.PathLike):
        clip = Clip(path_of(source), cell=cell)
    else:
        clip = ArrayClip(name := Path("the array"), cell=cell, arrays={name: as_array(source)})
    return clip_options(options).applied_to(clip)


def clip_options(options: Mapping[str, Any]) -> ClipOptions:
    plain = {key: x.tolist() if isinstance(x, np.ndarray) else x for key, x in options.items()}
    return ClipOptions.checked(plain)


def path_of(path: AnyPath) -> Path:
    """No shell has expanded a `~`."""
    return Path(path).expanduser()
