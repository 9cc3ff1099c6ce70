"""In which order to offer doubtful clips: the most useful first, and alike ones together."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from polaract.pipeline.doubts import Doubtful
from polaract.schemas import RESERVED_LABELS

_GRID, _ALIKE, _MOST_IN_A_GROUP = (8, 6), 0.92, 5


def signature(doubtful: Doubtful, thumbnails: list[NDArray[Any]]) -> list[float]:
    """Where things moved, and what the model thought of. Alike clips have a large dot product."""
    change = abs(np.diff(np.array(thumbnails, np.float32), axis=0)).sum(0)
    moved = cv2.resize(change, _GRID, interpolation=cv2.INTER_AREA).ravel()
    actions = np.array([x for label, x in doubtful.scores.items() if label not in RESERVED_LABELS])
    parts = [np.sqrt(part / (2 * part.sum() + 1e-9)) for part in (moved - moved.min(), actions)]
    return [round(float(value), 3) for value in np.concatenate(parts)]


def groups(usefulness: Sequence[float], signatures: NDArray[np.floating]) -> list[list[int]]:
    """Each is the most useful clip that is left, and a few that are like it."""
    left, found = np.argsort(np.negative(usefulness), kind="stable"), []
    while len(left):
        alike = signatures[left] @ signatures[left[0]] >= _ALIKE
        alike[0] = True
        found.append(left[alike][:_MOST_IN_A_GROUP].tolist())
        left = left[~np.isin(left, found[-1])]
    return found
