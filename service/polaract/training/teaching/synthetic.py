"""Synthetic distractions, from which every model is also taught."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from polaract.clips.frame import Frame
from polaract.clips.reader import Clip
from polaract.features.motion import SIZE, Map
from polaract.labels.examples import Example, Recording
from polaract.polarization.layouts import Layout
from polaract.schemas import UNKNOWN

_PASSERS_BY, _LIGHTS, _FRAMES = 16, 4, 16


def distractions(fps: float, polarized: bool) -> list[Example]:
    """Large shapes that cross the picture, and changes of light, as examples of `unknown`.

    Users seldom record such things, and a glimpse of one looks like part of many an action.
    """
    layout = Layout.ANGLES if polarized else Layout.INTENSITY
    seeds = range(_PASSERS_BY + _LIGHTS)
    clips = (_Distraction(Path(f"distraction-{x}"), layout, fps, seed=x) for x in seeds)
    return [Example(Recording(clip), UNKNOWN, 0, _FRAMES / fps, fps=fps) for clip in clips]


@dataclass(frozen=True)
class _Distraction(Clip):
    seed: int = 0

    def frames(self, *, polarized: bool) -> Generator[Frame]:
        rng = np.random.default_rng(self.seed)
        ground = 1 + _texture(rng, 0.15)
        scene = (
            _passer_by(rng, ground, self.seed) if self.seed < _PASSERS_BY else _light(rng, ground)
        )
        layout = self.layout or Layout.INTENSITY
        for index, picture in enumerate(scene):
            pixels = picture * rng.normal(
                1, 0.005, (4 if layout is Layout.ANGLES else 1, *ground.shape)
            )
            yield Frame(index, index / (self.fps or 1), partial(np.moveaxis, pixels, 0, 2), layout)


def _passer_by(rng: np.random.Generator, ground: Map, number: int) -> Iterator[Map]:
    """An upright oval with its shadow. Most go sideways, and may be half out of the picture."""
    y, x = np.indices(ground.shape)
    way = np.array([(1, 0), (-1, 0), (1, 0), (-1, 0), (0, 1), (1, 0), (-1, 0), (0, -1)][number % 8])
    middle = np.multiply(SIZE, 0.5 + way[::-1] * rng.uniform(-0.5, 0.5))
    step, shadow_offset = way * rng.uniform(2, 6), rng.uniform(-10, 10, 2)
    radii = rng.uniform(9, 20), rng.uniform(22, 45)
    clothes = np.exp(rng.uniform(-1.3, 0.6)) * (1 + _texture(rng, 0.25))

    def cover(at: NDArray[Any], sharpness: float) -> Map:
        distance = np.hypot((x - at[0]) / radii[0], (y - at[1]) / radii[1])
        return np.asarray((sharpness * (1 - distance)).clip(0, 1))

    for index in range(_FRAMES):
        at = middle + (index - _FRAMES / 2) * step + rng.normal(0, 0.5, 2)
        body = cover(at, 12)
        shaded = ground * (1 - 0.4 * cover(at + shadow_offset, 4))
        yield shaded * (1 - body) + body * np.roll(clothes, at.round().astype(int), (1, 0))


def _light(rng: np.random.Generator, ground: Map) -> Iterator[Map]:
    """A patch of glare or shade, which swells or flickers."""
    y, x = np.indices(ground.shape)
    (right, down), radius = rng.uniform(0, SIZE), rng.uniform(10, 50)
    patch = np.exp(-((x - right) ** 2 + (y - down) ** 2) / radius**2)
    for swell in np.sin(np.arange(_FRAMES) * rng.uniform(0.2, 1.5)):
        yield ground * (1 + 0.5 * min(swell, 0) * patch) + max(swell, 0) * patch


def _texture(rng: np.random.Generator, contrast: float) -> Map:
    coarse = rng.uniform(-1, 1, rng.integers(6, 40, 2)) * rng.uniform(0.3, 1) * contrast
    return cv2.resize(coarse, SIZE, interpolation=cv2.INTER_CUBIC)
