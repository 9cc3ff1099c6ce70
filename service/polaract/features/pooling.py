"""From frames' vectors to the features that a head reads.

A window's vector is a weighted sum of its frames' vectors. So each frame is encoded once, whatever
the windows, and a stream gives what teaching saw.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from polaract.features.extractor import Block

Vectors: TypeAlias = NDArray[Any]
"""(frames or windows, length) float32."""

Window: TypeAlias = tuple[int, int]
"""The frames from so many ago, to just before so many ago: (0, 4) are the newest four."""

_STILLNESS = 0.5


def window_weights(windows: Sequence[Window]) -> NDArray[np.float32]:
    """(windows, frames): each frame's part in each window's mean. The newest frame is last."""
    ago = np.arange(max(end for _, end in windows))[::-1]
    return np.array([((ago >= a) & (ago < b)) / (b - a) for a, b in windows], np.float32)


class RunningSums:
    """The means of any windows within the newest `span` frames, each by one subtraction."""

    def __init__(self, span: int, length: int) -> None:
        self._ring, self.count = np.zeros((span + 1, length), np.float32), 0

    def add(self, vector: NDArray[Any]) -> None:
        ring, self.count = self._ring, self.count + 1
        newest = self.count % len(ring)
        if newest == 0:  # Sums that only grew would drown a faint motion in their rounding.
            ring -= ring[-1].copy()
        np.add(ring[newest - 1], vector, out=ring[newest])

    def means(self, windows: Sequence[Window]) -> Vectors:
        ring, newest = self._ring, self.count % len(self._ring)
        return np.array([(ring[newest - a] - ring[newest - b]) / (b - a) for a, b in windows])


class ClipSum:
    """A whole clip's two vectors, in constant memory: its mean, and its order.

    The mean is over as many frames as the motion fills, so that idle time changes nothing. The
    order is the same mean, with frames weighted from -1 at the motion's start to 1 at its end.
    `lags` says, for each entry of a vector, how many frames late it tells of a motion.
    """

    def __init__(self, lags: ArrayLike = 0) -> None:
        self._lags, self._waiting = np.asarray(lags), np.zeros(0)
        self._sums = {lag: MotionSum() for lag in np.unique(lags).tolist()}

    def add(self, vectors: Vectors, motion: NDArray[Any]) -> None:
        motion = np.append(self._waiting, motion)
        for lag, total in self._sums.items():
            if (count := min(len(vectors), len(motion) - lag)) > 0:
                total.add(vectors[-count:], motion[: len(motion) - lag][-count:])
        self._waiting = motion[max(len(motion) - max(self._sums), 0) :]

    def vectors(self) -> Vectors:
        return np.asarray(sum(x.vectors() * (self._lags == lag) for lag, x in self._sums.items()))


class MotionSum:
    """`ClipSum` for vectors that have no lag."""

    def __init__(self) -> None:
        self._sums: Any = np.zeros((2, 1))
        self._motion = self._squares = 1e-9

    def add(self, vectors: Vectors, motion: NDArray[Any]) -> None:
        so_far = self._motion + motion.cumsum() - motion / 2
        self._sums = self._sums + np.array([np.ones_like(so_far), so_far], np.float32) @ vectors
        self._motion += float(motion.sum())
        self._squares += float(motion @ motion)

    def vectors(self) -> Vectors:
        return np.asarray(self.mixing() @ self._sums, np.float32)

    def mixing(self) -> NDArray[Any]:
        """(2, 2): from the plain sum and that weighted by the motion so far, to mean and order."""
        frames = max(self._motion**2 / self._squares, 1)
        return np.array([[1 / frames, 0], [-1 / frames, 2 / self._motion / frames]])


def columns(blocks: Sequence[Block], extra: int = 0) -> list[slice]:
    """Where each block lies in a vector, or with one `extra` entry each, in its features."""
    edges = np.cumsum([0, *(block.length + extra for block in blocks)]).tolist()
    return list(map(slice, edges, edges[1:]))


class Normaliser:
    """Takes signed square roots, scales each block to unit length, and ends it with a stillness.

    A block of its `norm_floor`'s size gets half of that length, so noise isn't blown up.
    """

    def __init__(self, blocks: Sequence[Block], norm_floors: Sequence[float]) -> None:
        self._parts = list(zip(columns(blocks), columns(blocks, 1), strict=True))
        self._starts = [given.start for given, _ in self._parts]
        self._stillness_at = [made.stop - 1 for _, made in self._parts]
        self._floors = np.array(norm_floors, np.float32)

    def __call__(self, vectors: Vectors) -> Vectors:
        roots = abs(vectors)
        sizes = np.add.reduceat(roots, self._starts, axis=1)
        roots += 1e-30  # So that 0 isn't divided by 0.
        np.divide(
            vectors, np.sqrt(roots, out=roots), out=roots
        )  # Signed roots, without `copysign`.
        scales = np.sqrt(sizes) / (sizes + self._floors)
        features = np.empty((len(vectors), self._stillness_at[-1] + 1), np.float32)
        for block, (given, made) in enumerate(self._parts):
            np.multiply(roots[:, given], scales[:, block, None], out=features[:, made][:, :-1])
        features[:, self._stillness_at] = _STILLNESS * self._floors / (sizes + self._floors)
        return features
