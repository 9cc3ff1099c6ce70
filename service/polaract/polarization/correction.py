"""Taking a sensor's black level, bad pixels and uneven gain out of what it measures."""

from collections.abc import Callable, Hashable
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polaract.polarization.layouts import Layout, Pixels


class Correction:
    """Each pixel's dark value, its gain relative to its neighbours, and whether it is bad.

    Correcting every pixel would cost ten times a frame's reduction. So what is measured of a frame
    is corrected by the same measure of `dark` and `gain`, which is taken once.
    """

    def __init__(self, dark: Pixels, gain: Pixels, bad: Pixels, layout: Layout) -> None:
        self._maps, self._layout = (dark, gain, bad), layout
        self._measured: dict[Hashable, list[NDArray[Any]]] = {}
        self._parts: dict[Hashable, Correction] = {}

    def measured(
        self, measure: Callable[..., NDArray[Any]], pixels: Pixels, *arguments: Hashable
    ) -> NDArray[Any]:
        """Returns `measure` of the corrected pixels. It must be linear, such as a resize."""
        if (key := (measure, *arguments)) not in self._measured:
            self._measured[key] = [
                measure(self.bad_pixels_replaced(x), *arguments) for x in self._maps[:2]
            ]
        dark, gain = self._measured[key]
        return np.asarray((measure(self.bad_pixels_replaced(pixels), *arguments) - dark) / gain)

    def part(self, cut: Callable[..., Pixels], *arguments: Hashable) -> "Correction":
        """For the part of a frame that `cut` gives."""
        if arguments not in self._parts:
            dark, gain, bad = (cut(x, *arguments) for x in self._maps)
            self._parts[arguments] = Correction(dark, gain, bad > 0, self._layout)
        return self._parts[arguments]

    def bad_pixels_replaced(self, pixels: Pixels) -> Pixels:
        bad, neighbours = self._replacements
        if bad.size:
            pixels = pixels.copy()
            pixels[*bad] = pixels[*neighbours]
        return pixels

    @cached_property
    def _replacements(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The bad pixels' indices, and those of a near good one behind the same filters."""
        mask, period = self._maps[2], self._layout.period
        neighbours = (bad := np.array(np.nonzero(mask))).copy()
        for steps, axis in product((2, -2, 1, -1), (0, 1)):  # The nearest come last, and win.
            tried = bad.copy()
            tried[axis] += steps * period
            usable = (tried[axis] >= 0) & (tried[axis] < mask.shape[axis])
            usable[usable] = ~mask[*tried[:, usable]]
            neighbours[:, usable] = tried[:, usable]
        return bad, neighbours
