"""Measures of labelled clips. Macro figures are means over the labels that the clips truly have."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binomtest
from sklearn import metrics

TITLES = {
    "top1": "top-1",
    "macro_accuracy": "macro accuracy",
    "f1": "F1",
    "macro_precision": "macro precision",
    "mean_average_precision": "mean average precision",
}


def confusion(truths: NDArray[Any], scores: NDArray[Any]) -> NDArray[np.int64]:
    """Rows are true labels, and columns answers. `scores` is (clips, labels)."""
    labels = np.arange(scores.shape[1])
    return np.asarray(metrics.confusion_matrix(truths, scores.argmax(1), labels=labels))


def summary(truths: NDArray[Any], scores: NDArray[Any]) -> dict[str, Any]:
    answers, present = scores.argmax(1), np.unique(truths)
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        truths, answers, labels=present, average="macro", zero_division=0
    )
    averages = [metrics.average_precision_score(truths == k, scores[:, k]) for k in present]
    found = {
        "top1": float(np.mean(truths == answers)),
        "macro_accuracy": float(recall),
        "macro_precision": float(precision),
        "f1": float(f1),
        "mean_average_precision": float(np.mean(averages)),
    }
    return {
        "clips": len(truths),
        **found,
        "intervals": _intervals(confusion(truths, scores), found),
    }


def _intervals(counts: NDArray[Any], found: dict[str, float]) -> dict[str, list[float]]:
    """95% intervals over clips: Wilson's for top-1, and a Bayesian bootstrap for the others.

    The bootstrap spreads two imagined mistakes over the labels, or a perfect score on few clips
    would look certain.
    """
    wilson = binomtest(int(np.trace(counts)), int(counts.sum())).proportion_ci(method="wilson")
    present = counts.sum(1) > 0
    mistakes = (1 - np.eye(len(counts))) * present[:, None]
    shape = counts + 2 * mistakes / mistakes.sum()
    rng = np.random.default_rng(0)
    draws = (rng.gamma(shape) for _ in range(1000))
    sums = np.array([(x.diagonal(), x.sum(1), x.sum(0)) for x in draws])[..., present]
    right, true, answered = sums.transpose(1, 0, 2)
    bounds = {"top1": [float(wilson.low), float(wilson.high)]}
    for name, drawn in {
        "macro_accuracy": right / true,
        "f1": 2 * right / (true + answered),
    }.items():
        low, high = np.quantile(drawn.mean(1), [0.025, 0.975])
        bounds[name] = [float(min(low, found[name])), float(max(high, found[name]))]
    return bounds
