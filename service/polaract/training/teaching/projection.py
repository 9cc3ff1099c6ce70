"""Each block's main components, in which a window's thousands of features are a few hundred."""

from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial

import numpy as np

from polaract.features.extractor import Block
from polaract.features.pooling import columns
from polaract.training.ridge import Array

_COMPONENTS = 64


class Projection:
    """Is fitted on (samples, width) features. It leaves out the blocks that only states read."""

    def __init__(self, blocks: Sequence[Block], features: Array, pool: Executor) -> None:
        self._places = dict(zip(blocks, columns(blocks, 1), strict=True))
        read = {block: features[:, at] for block, at in self._places.items() if any(block.weights)}
        axes = pool.map(partial(main_axes, count=_COMPONENTS), read.values())
        self.axes = dict(zip(read, axes, strict=True))
        edges = np.cumsum([0, *(axes.shape[1] for axes in self.axes.values())]).tolist()
        self.blocks = dict(zip(self.axes, map(slice, edges, edges[1:]), strict=False))

    def __call__(self, features: Array) -> Array:
        return np.hstack([features[:, self._places[x]] @ axes for x, axes in self.axes.items()])


def main_axes(rows: Array, count: int) -> Array:
    """(width, up to `count`): the directions that hold most of the rows, by a randomized SVD."""
    basis = rows.T @ np.random.default_rng(0).standard_normal((len(rows), count + 8), np.float32)
    for _ in range(2):
        basis = rows.T @ (rows @ np.linalg.qr(basis)[0])
    basis = np.linalg.qr(basis)[0]
    _, turn = np.linalg.eigh((inside := rows @ basis).T @ inside)
    return np.ascontiguousarray(basis @ turn[:, ::-1][:, : min(count, len(rows))])
