"""The codebook, which turns a frame's descriptors into one vector (VLAD). It needs no labels."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polaract.features.descriptors import HISTOGRAMS, KINDS, LENGTH, PLACES, mirrored
from polaract.parallel import threads
from polaract.session import write_graph

CENTRES, DIMENSIONS = 64, 32
VECTOR_LENGTH = CENTRES * DIMENSIONS
SHARPNESS = 2.0  # Of the soft assignment to centres.

_SAMPLES, _ROUNDS = 6000, 6
_OFFSET_SCALE = 1.5 / 40
_MASS = 0.4


class Codebook(NamedTuple):
    """A descriptor gives a point, and with mirroring a second one for its mirror image."""

    projection: NDArray[Any]  # (kinds, LENGTH, images * DIMENSIONS)
    shift: NDArray[Any]  # (kinds, 1, images * DIMENSIONS)
    centres: NDArray[Any]  # (kinds, CENTRES, DIMENSIONS)
    shares: NDArray[Any]  # (kinds, CENTRES, 1): of the points, that each centre takes.

    @classmethod
    def fit(cls, descriptors: NDArray[Any], weights: NDArray[Any], mirror: bool) -> "Codebook":
        """Whitening PCA and soft k-means for each kind, in which each frame counts alike."""
        fit = partial(_of_kind, descriptors, weights / (weights.sum(2)[..., None] + 1e-9), mirror)
        with threads() as pool:
            parts = list(pool.map(fit, range(weights.shape[1])))
        return cls(*(np.array(values, np.float32) for values in zip(*parts, strict=True)))

    def write(self, path: Path, kinds: int) -> None:
        """The graph sums, for each centre, how far the frame's points lie from it.

        That sum is 0 at a centre which only one action comes to. So a part of the centre itself is
        added, for the weight that it takes beyond its usual share. The floor keeps clear of
        subnormal numbers, which are very slow.
        """
        projection, shift, centres, shares = (values[:kinds] for values in self)
        images, each = projection.shape[2] // DIMENSIONS, f"frames, {kinds}, {PLACES}"
        write_graph(
            path,
            f"""encoder (uint8[{each}, {LENGTH}] descriptors, float[{each}] weights)
            => (float[frames, {kinds}, {VECTOR_LENGTH}] vectors) {{
                values = Cast<to = 1>(descriptors)  projected = MatMul(values, projection)
                shifted = Add(projected, shift)  points = Reshape(shifted, points_shape)
                products = MatMul(points, directions)  logits = Add(products, biases)
                soft = Softmax(logits)  belonging = Add(soft, floor)
                point_weights = Gather<axis = 2>(weights, place_of_point)
                weighted = Mul(belonging, point_weights)
                by_centre = Transpose<perm = [0, 1, 3, 2]>(weighted)
                sums = MatMul(by_centre, points)  masses = ReduceSum(by_centre, last_axis)
                discounted = MatMul(mixing, masses)  expected = Mul(discounted, centres)
                residuals = Sub(sums, expected)  scaled = Mul(residuals, scales)
                vectors = Reshape(scaled, vectors_shape)
            }}""",
            projection=projection,
            shift=shift,
            points_shape=[0, kinds, images * PLACES, DIMENSIONS],
            directions=SHARPNESS * centres.transpose(0, 2, 1),
            biases=-SHARPNESS / 2 * (centres**2).sum(2)[:, None],
            floor=1e-12,
            place_of_point=np.arange(PLACES).repeat(images)[:, None],
            last_axis=[3],
            mixing=(1 - _MASS) * np.eye(CENTRES) + _MASS * shares,
            centres=centres,
            scales=shares**-0.5 / images,
            vectors_shape=[0, kinds, VECTOR_LENGTH],
        )


def _of_kind(
    descriptors: NDArray[Any], weights: NDArray[Any], mirror: bool, kind: int
) -> tuple[NDArray[Any], ...]:
    rng, chances = np.random.default_rng(kind), weights[:, kind].ravel().astype(float) + 1e-9
    drawn = rng.choice(len(chances), _SAMPLES, p=chances / chances.sum())
    samples = descriptors[:, kind].reshape(-1, LENGTH)[drawn].astype(np.float32)
    order = np.append(mirrored(KINDS[kind]), [HISTOGRAMS, HISTOGRAMS + 1])
    if mirror:
        samples[::2] = samples[::2, order]
        samples[::2, HISTOGRAMS] = 255 - samples[::2, HISTOGRAMS]
    mean = samples.mean(0, keepdims=True)
    mean[:, HISTOGRAMS:] = 127.5
    samples -= mean
    projection = _whitening(samples)
    centres, shares = _soft_k_means(samples @ projection, rng)
    shift = -mean @ projection
    if mirror:
        flipped = projection[order]
        flipped[HISTOGRAMS] *= -1
        projection = np.hstack([projection, flipped])
        shift = np.hstack([shift, -mean[:, order] @ flipped])
    return projection, shift, centres, shares


def _whitening(centred: NDArray[Any]) -> NDArray[Any]:
    """The histograms' main components at unit variance, and then the two offsets."""
    histograms, kept = centred[:, :HISTOGRAMS], DIMENSIONS - 2
    variances, axes = np.linalg.eigh(histograms.T @ histograms / len(histograms))
    projection = np.zeros((LENGTH, DIMENSIONS), np.float32)
    projection[:HISTOGRAMS, :kept] = axes[:, -kept:] / np.sqrt(variances[-kept:].clip(min=0) + 25)
    projection[HISTOGRAMS:, kept:] = _OFFSET_SCALE * np.eye(2)
    return projection


def _soft_k_means(
    points: NDArray[Any], rng: np.random.Generator
) -> tuple[NDArray[Any], NDArray[Any]]:
    centres = points[rng.choice(len(points), CENTRES, replace=False)]
    for _ in range(_ROUNDS):
        logits = SHARPNESS * centres @ points.T - SHARPNESS / 2 * (centres**2).sum(1)[:, None]
        logits -= logits.max(0)
        # The floor keeps clear of subnormal numbers, which are very slow.
        belonging = np.exp(np.maximum(logits, -30, out=logits), out=logits)
        belonging /= belonging.sum(0)
        counts = belonging.sum(1, keepdims=True) + 1e-3
        centres = belonging @ points / counts
    return centres, (counts + 1) / len(points)
