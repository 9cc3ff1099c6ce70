"""Choosing key poses: the ones nearest to the centres of clusters in the poses' embedding."""

import warnings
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
    centres = _centres(points.astype(float), points[evenly], method)
    chosen: list[int] = []
    for distances in _squared(points, centres).T:
        chosen.append(next(int(row) for row in distances.argsort() if row not in chosen))
    return sorted(chosen)


def _squared(points: NDArray[Any], centres: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.square(points[:, None] - centres).sum(2))


def _centres(points: NDArray[Any], start: NDArray[Any], method: Selection) -> NDArray[Any]:
    from sklearn.cluster import KMeans
    from sklearn.mixture import GaussianMixture

    # Poses that repeat make fewer clusters, which does no harm.
    with warnings.catch_warnings(action="ignore"):
        centres = KMeans(len(start), init=start, max_iter=_ROUNDS).fit(points).cluster_centers_
        if method == "gmm":
            settings = {"reg_covar": 0.01 * points.var() + 1e-9, "random_state": 0}
            mixture = GaussianMixture(
                len(start), covariance_type="diag", means_init=centres, **settings
            )
            centres = mixture.fit(points).means_
    return _dec(points, centres) if method == "dec" else np.asarray(centres)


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
