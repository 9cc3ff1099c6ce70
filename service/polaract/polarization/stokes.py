"""Stokes values, and the angle and degree of linear polarization."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from polaract.polarization.layouts import Planes

Stokes: TypeAlias = NDArray[np.floating]
"""(3, ...): S0, S1, S2."""


def stokes(planes: Planes) -> Stokes:
    i0, i45, i90, i135 = planes.astype(np.result_type(planes, np.float32))
    return np.stack([(i0 + i45 + i90 + i135) / 2, i0 - i90, i45 - i135])


def planes_of(vector: Stokes) -> Planes:
    """What four ideal polarizers pass of this light."""
    s0, s1, s2 = vector / 2
    return np.stack([s0 + s1, s0 + s2, s0 - s1, s0 - s2])


def aop_degrees(vector: Stokes) -> NDArray[np.floating]:
    """From 0 to 180."""
    return np.asarray(np.degrees(np.arctan2(vector[2], vector[1])) / 2 % 180)


def dop(vector: Stokes) -> NDArray[np.floating]:
    """From 0 to 1, and 0 where there is no light."""
    s0, s1, s2 = vector
    return np.asarray(np.hypot(s1, s2) / np.where(s0 > 0, s0, np.inf)).clip(0, 1)


def without_glare(vector: Stokes) -> NDArray[np.floating]:
    """The least that a polarizer would pass at any angle, in one plane's scale."""
    s0, s1, s2 = vector
    return np.asarray((s0 - np.hypot(s1, s2)).clip(min=0) / 2)


def dop_noise(planes: Planes) -> NDArray[np.floating]:
    """The deviation of each pixel's DoP. I0 + I90 - I45 - I135 would be 0 but for noise."""
    i0, i45, i90, i135 = planes / np.float32(abs(planes).max() or 1)
    residue = (i0 + i90 - i45 - i135).astype(np.float32)
    residue -= cv2.blur(residue, (9, 9))  # What stays alike from pixel to pixel is gain.
    spread = np.sqrt(cv2.blur(residue * residue, (9, 9)).clip(min=0) / 2)
    return np.asarray(spread / ((i0 + i45 + i90 + i135) / 2).clip(min=1e-9))


@dataclass(frozen=True, eq=False, repr=False)
class Light:
    """Each pixel's Stokes values, in the planes' own scale. S0 is I0 + I90."""

    s0: NDArray[np.floating]
    s1: NDArray[np.floating]
    s2: NDArray[np.floating]

    @cached_property
    def dop(self) -> NDArray[np.floating]:
        """The degree of linear polarization: from 0 to 1, and 0 where there is no light."""
        return dop(np.stack([self.s0, self.s1, self.s2]))

    @cached_property
    def aop_degrees(self) -> NDArray[np.floating]:
        """The angle of polarization: from 0 to 180, counted as the planes' angles are."""
        return aop_degrees(np.stack([self.s0, self.s1, self.s2]))

    @cached_property
    def without_glare(self) -> NDArray[np.floating]:
        """The least that a polarizer would pass at any angle. Unpolarized light gives S0 / 2."""
        return without_glare(np.stack([self.s0, self.s1, self.s2]))

    def __repr__(self) -> str:
        return f"<Light of shape {self.s0.shape}: s0, s1, s2, dop, aop_degrees, without_glare>"
