"""Poses as numbers that don't depend on where a person stands, or how large they appear."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

MIRRORED_JOINTS = [0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11, 14, 13, 16, 15]


def hip_centre(poses: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(poses[..., 11:13, :2].mean(-2))


def polar(poses: NDArray[Any]) -> NDArray[np.float32]:
    """From (N, 17, 2 or 3) to (N, 51): radius, cosine and sine about the hip centre."""
    offsets = poses[..., :2] - hip_centre(poses)[:, None]
    radii = np.linalg.norm(offsets, axis=2, keepdims=True)
    size = radii.mean(1, keepdims=True) + 1e-6
    # The hips lie so near the pole that their direction is mostly noise.
    encoded = np.concatenate([radii / size, offsets / (radii + 0.1 * size)], axis=2)
    return np.asarray(encoded.reshape(len(poses), -1), np.float32)


def cartesian(poses: NDArray[Any], picture_side: float) -> NDArray[np.float32]:
    """(N, 34): places in the picture, for the paper's ablation without polar encoding."""
    return np.asarray(poses[..., :2].reshape(len(poses), -1) / picture_side, np.float32)
