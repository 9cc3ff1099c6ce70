"""Changes to a window that a real camera or scene could have made."""

from functools import cache
from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from polaract.polarization.layouts import MIRRORED_ANGLES

Window: TypeAlias = NDArray[np.float32]
"""(T, H, W, 4), or (T, H, W, 1) of plain video."""

ZOOM = 1.35
_SHAKEN, _RELIT, _NOISY = 0.3, 0.3, 0.5  # The shares of the windows.


def mirrored(window: Window) -> Window:
    return np.ascontiguousarray(window[:, :, ::-1][..., MIRRORED_ANGLES[: window.shape[3]]])


def turned_light(degrees: float) -> NDArray[np.float32]:
    """The (4, 4) mix of the planes that turning the scene causes: (S1, S2) turns twice as far."""
    angles = np.radians([0, 45, 90, 135])
    keep = np.cos(4 * np.subtract.outer(angles, angles)) / 4 + 1 / 4
    turn = np.cos(2 * (np.subtract.outer(angles, angles) - np.radians(degrees))) / 2
    return np.asarray(keep + turn, np.float32)


def augmented(window: Window, rng: np.random.Generator) -> Window:
    """The window as another camera might have seen it, in other light."""
    light = _moved(window, rng)
    level = float(light[0].mean())
    if rng.random() < _RELIT:
        light *= _changing_light(light.shape, rng)
    light += level * max(rng.uniform(-0.5, 0.7), 0)  # Haze.
    if rng.random() < _NOISY:
        # Down to a hundred photoelectrons in a pixel. Each of four planes has a quarter of them.
        spread = 0.1 * rng.random() ** 2 * (level * light.shape[3]) ** 0.5
        start = rng.integers(light.size)
        noise = _noise(2 << light.size.bit_length())[start:][: light.size].reshape(light.shape)
        light += np.sqrt(abs(light)) * noise * np.float32(spread)
    return np.maximum(light, 0, out=light)


def _moved(window: Window, rng: np.random.Generator) -> Window:
    """From another distance, place and tilt, and sometimes hand-held."""
    _, height, width, planes = window.shape
    degrees, zoom = rng.uniform(-6, 6), ZOOM ** rng.uniform(-1, 1)
    stretch, offset = np.exp(rng.uniform(-0.1, 0.1)), rng.uniform(-0.07, 0.07, 2)
    shake, wander = rng.uniform(0, 0.7) * (rng.random() < _SHAKEN), np.zeros(3)
    moved = np.empty_like(window)
    for frame, out in zip(window, moved, strict=True):
        wander = 0.8 * wander + shake * rng.standard_normal(3)
        move = cv2.getRotationMatrix2D((width / 2, height / 2), degrees + wander[2], zoom)
        move[0] *= stretch
        move[:, 2] += (width * (1 - stretch) / 2, 0) + (offset + wander[:2] / 50) * (width, height)
        cv2.warpAffine(frame, move, (width, height), out, borderMode=cv2.BORDER_REPLICATE)
    if planes == 1:
        return moved
    return np.asarray(moved.reshape(-1, 4) @ turned_light(degrees).T).reshape(window.shape)


def _changing_light(shape: tuple[int, ...], rng: np.random.Generator) -> Window:
    """Gains: a soft patch of light or shade that drifts, and swells once or flickers."""
    frames, height, width, planes = shape
    time = (np.arange(frames) - rng.uniform(0, frames)) / (frames * rng.uniform(0.05, 0.3))
    swell = np.exp(-(time**2)) * (rng.random(frames) if rng.random() < 0.3 else 1)
    radius = width * np.exp(rng.uniform(-2.5, -0.4))
    middles = rng.uniform(0, (width, height)) + time[:, None] * rng.normal(0, 0.05 * width, 2)
    across, down = (
        np.exp(-np.minimum(((np.arange(side) - middle[:, None]) / radius) ** 2, 20))
        for side, middle in zip((width, height), middles.T, strict=True)
    )
    # Reflections are polarized.
    angles = 1 + rng.uniform(0, 0.7) * np.cos(np.pi * (np.arange(planes) / 2 + rng.uniform(0, 2)))
    strength = rng.uniform(0, 2) * angles if rng.random() < 0.6 else np.full(planes, -0.5)
    rows = (swell[:, None] * down).astype(np.float32)[:, :, None, None]
    return np.asarray(1 + rows * (across[:, None, :, None] * strength).astype(np.float32))


@cache
def _noise(size: int) -> NDArray[np.float32]:
    """A random stretch of one long draw is far cheaper than a new draw."""
    return np.random.default_rng(0).standard_normal(size, np.float32)
