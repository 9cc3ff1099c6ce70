"""Where a picture's polarization means nothing, and which way its exposure should go."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from polaract.polarization.boxes import Box
from polaract.polarization.layouts import Planes
from polaract.polarization.stokes import dop_noise

_MOST_DOP_NOISE = 0.05
_MOST_CLIPPED = 0.005  # Glints are always clipped.
_LEAST_PEAK = 0.4  # Of the range. Twice the exposure then still fits.


@dataclass(frozen=True)
class Exposure:
    planes: Planes
    clipped: NDArray[Any]  # For each of the planes' pixels, the share of the sensor's under it.
    top: int  # The end of the sensor's range, or 0 if it has none.

    @cached_property
    def dark(self) -> NDArray[np.bool_]:
        """Where noise swamps DoP. Only dim pixels count, since edges look like noise too."""
        light = self.planes.mean(0)
        noisy = dop_noise(self.planes) > _MOST_DOP_NOISE
        dim = light < (self.top or light.max()) / 8
        return np.asarray(dim & noisy | (light <= (2 if self.top else 0)))

    @property
    def advice(self) -> Literal["shorter", "longer"] | None:
        if self.clipped.mean() > _MOST_CLIPPED:
            return "shorter"
        peak = np.percentile(self.planes.max(0), 100 * (1 - _MOST_CLIPPED))
        return "longer" if peak < _LEAST_PEAK * self.top else None

    def within(self, box: Box) -> Self:
        part = box.slices(*self.clipped.shape)
        return type(self)(self.planes[:, *part], self.clipped[part], self.top)
