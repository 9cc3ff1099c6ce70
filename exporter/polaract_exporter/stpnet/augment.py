"""Changes to a window that a real camera or scene could have made."""

import cv2
import numpy as np
from numpy.typing import NDArray

ZOOM = 1.35


def mirrored(window: NDArray[np.float32]) -> NDArray[np.float32]:
    """(T, H, W, 4). A mirror exchanges 45 and 135 degrees."""
    return np.ascontiguousarray(window[:, :, ::-1][..., [0, 3, 2, 1]])


def turned_light(degrees: float) -> NDArray[np.float32]:
    """The (4, 4) mix of the planes that turning the scene causes: (S1, S2) turns twice as far."""
    angles = np.radians([0, 45, 90, 135])
    keep = np.cos(4 * np.subtract.outer(angles, angles)) / 4 + 1 / 4
    turn = np.cos(2 * (np.subtract.outer(angles, angles) - np.radians(degrees))) / 2
    return np.asarray(keep + turn, np.float32)


def augmented(window: NDArray[np.float32], rng: np.random.Generator) -> NDArray[np.float32]:
    """Another distance, place and tilt of the camera, other haze, and more noise."""
    _, height, width, _ = window.shape
    degrees, zoom = rng.uniform(-6, 6), ZOOM ** rng.uniform(-1, 1)
    move = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, zoom)
    move[0] *= (stretch := np.exp(rng.uniform(-0.1, 0.1)))
    move[:, 2] += (width * (1 - stretch) / 2, 0) + rng.uniform(-0.07, 0.07, 2) * (width, height)
    moved = [
        cv2.warpAffine(f, move, (width, height), borderMode=cv2.BORDER_REPLICATE) for f in window
    ]
    mixed = cv2.transform(np.concatenate(moved), turned_light(degrees))
    light = np.asarray(mixed, np.float32).reshape(window.shape)

    level = float(light.mean())
    light += level * max(rng.uniform(-0.5, 0.7), 0)
    if rng.random() < 0.5:
        noise = rng.standard_normal(light.shape[:3], np.float32)[..., None]
        light += noise * np.sqrt(light[..., :1].clip(min=0) * level) * rng.uniform(0, 0.015)
    return np.asarray(light.clip(min=0), np.float32)
