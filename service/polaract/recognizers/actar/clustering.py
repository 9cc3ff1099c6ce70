"""Choosing key poses: the ones nearest to the centres of clusters in the poses' embedding."""

from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from polaract.clips.sampling import even_indices

Selection: TypeAlias = Literal["dec", "kmeans", "gmm", "even", "random"]

_ROUNDS = 20


def key_indices(points: NDArray[Any], count: int, method: Selection) -> list[int]:
    """`count` rows of (N, D), in their order. Where there are too few, some repeat."""
    evenly = even_indices(len(points), count)
    if method == "even" or len(points) <= count:
        return evenly
    if method == "random":
        return sorted(map(int, np.random.default_rng(0).choice(len(points), count, replace=False)))
    centres = _kmeans(points, points[evenly])
    if method != "kmeans":
        centres = (_dec if method == "dec" else _gmm)(points, centres)
    chosen: list[int] = []
    for distances in _squared(points, centres).T:
        chosen.append(next(int(row) for row in distances.argsort() if row not in chosen))
    return sorted(chosen)


def _squared(points: NDArray[Any], centres: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.square(points[:, None] - centres).sum(2))


def _kmeans(points: NDArray[Any], centres: NDArray[Any]) -> NDArray[Any]:
    for _ in range(_ROUNDS):
        members = np.eye(len(centres))[_squared(points, centres).argmin(1)]
        counts = members.sum(0)[:, None]
        centres = np.where(counts > 0, members.T @ points / counts.clip(min=1), centres)
    return centres


def _gmm(points: NDArray[Any], centres: NDArray[Any]) -> NDArray[Any]:
    """Expectation-maximization, with diagonal covariances."""
    floor = 0.01 * points.var() + 1e-9
    variances = np.full_like(centres, _squared(points, centres).min(1).mean() + floor)
    weights = np.ones(len(centres))
    for _ in range(_ROUNDS):
        squares = np.square(points[:, None] - centres)
        logs = np.log(weights) - (squares / variances + np.log(variances)).sum(2) / 2
        shares = np.exp(logs - logs.max(1, keepdims=True)) + 1e-12
        shares /= shares.sum(1, keepdims=True)
        weights = shares.sum(0)
        centres = shares.T @ points / weights[:, None]
        squares = np.square(points[:, None] - centres)
        variances = (shares[..., None] * squares).sum(0) / weights[:, None] + floor
    return centres


def _dec(points: NDArray[Any], centres: NDArray[Any]) -> NDArray[Any]:
    """Descends KL(P || Q) in the centres. The exporter has done so in the embedding."""
    for _ in range(_ROUNDS):
        kernel = 1 / (1 + _squared(points, centres))
        q = kernel / kernel.sum(1, keepdims=True)
        p = q**2 / q.sum(0)
        p /= p.sum(1, keepdims=True)
        pull = 2 * ((kernel * (p - q))[..., None] * (points[:, None] - centres)).sum(0)
        centres = centres + pull * len(centres) / len(points) / 2
    return centres
