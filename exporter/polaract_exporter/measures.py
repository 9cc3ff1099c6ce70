"""Figures of merit. Macro figures are means over the labels that the clips truly have."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_Z_95 = 1.959964


def confusion(truths: NDArray[Any], answers: NDArray[Any], labels: int) -> NDArray[np.int64]:
    """Rows are true labels, and columns answers."""
    return np.bincount(truths * labels + answers, minlength=labels**2).reshape(labels, labels)


def of_confusion(counts: NDArray[Any]) -> dict[str, NDArray[np.float64]]:
    """From (..., labels, labels)."""
    right, true, answered = counts.diagonal(0, -2, -1), counts.sum(-1), counts.sum(-2)

    def macro(part: NDArray[Any], whole: NDArray[Any]) -> NDArray[np.float64]:
        return np.asarray(np.mean(part / whole.clip(min=1), axis=-1, where=true > 0))

    return {
        "top1": right.sum(-1) / true.sum(-1),
        "macro_accuracy": macro(right, true),
        "macro_precision": macro(right, answered),
        "f1": macro(2 * right, true + answered),
    }


def mean_average_precision(truths: NDArray[Any], scores: NDArray[Any]) -> float:
    precisions = []
    for label in np.unique(truths):
        everyone, hits = np.sort(-scores[:, label]), np.sort(-scores[truths == label, label])
        found, taken = (np.searchsorted(x, hits, side="right") for x in (hits, everyone))
        precisions.append(np.mean(found / taken))
    return float(np.mean(precisions))


def intervals(counts: NDArray[Any]) -> dict[str, list[float]]:
    """95% intervals over clips: Wilson's for top-1, and a Bayesian bootstrap for the others.

    The bootstrap spreads two imagined mistakes over the labels, or a perfect score on few clips
    would look certain.
    """
    clips, share = counts.sum(), np.trace(counts) / counts.sum()
    centre = (share + _Z_95**2 / (2 * clips)) / (1 + _Z_95**2 / clips)
    reach = _Z_95 * np.sqrt(share * (1 - share) * clips + _Z_95**2 / 4) / (clips + _Z_95**2)

    mistakes = (1 - np.eye(len(counts))) * (counts.sum(1, keepdims=True) > 0)
    shape = counts + 2 * mistakes / mistakes.sum()
    draws = np.random.default_rng(0).gamma(shape, size=(1000, *counts.shape)) * 1e6
    found, drawn = of_confusion(counts), of_confusion(draws)
    bounds = {"top1": [float(max(centre - reach, 0)), float(min(centre + reach, 1))]}
    for name in ("macro_accuracy", "f1"):
        low, high = np.quantile(drawn[name], [0.025, 0.975])
        bounds[name] = [float(min(low, found[name])), float(max(high, found[name]))]
    return bounds
