"""Fitting the heads. Cross-validation chooses their penalty, blend and temperature."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, Ridge

from polaract.learning.calibration import fit_temperature
from polaract.learning.teaching.unknown import Calibration
from polaract.schemas import RESERVED_LABELS, UNKNOWN

Linear: TypeAlias = tuple[NDArray[Any], NDArray[Any]]
"""Weights and bias, for all labels."""

_STRENGTHS = (0.03, 0.003, 0.3)  # The first is for when nothing is held out.
_RIDGE_PENALTY, _RIDGE_GAIN = 0.5, 10  # The gain brings its scores to the size of logits.
_PARTS = (1, 3, 9)  # Of the blend. Few clips can't show that a head is of no use at all.
_GRID_GAIN = 0.9  # The share of the cross-entropy to which the grid must lower it, to be served.
_HIGHEST_FLOOR = 0.3  # Of the mean lead.
_LANDMARKS, _OUTLYING = 512, 0.02
_NEVER = -1e4


@dataclass(frozen=True)
class Samples:
    """A row for each window, with its label and the number of its clip."""

    grid: NDArray[Any]
    movement: NDArray[Any]
    motion: NDArray[Any]
    targets: NDArray[Any]
    clips: NDArray[Any]
    labels: list[str]


class Fold(NamedTuple):
    """Which rows are learnt from, and which are held out."""

    training: NDArray[np.bool_]
    held: NDArray[np.bool_]


class Kernel(NamedTuple):
    """Turns a movement into its likeness to some of the training windows, by a Gaussian kernel.

    A linear head grows surer the further a wrong pose throws a feature. This one grows less sure.
    """

    low: NDArray[Any]
    high: NDArray[Any]
    scale: NDArray[Any]
    landmarks: NDArray[Any]  # Clipped and scaled.


@dataclass(frozen=True)
class Head:
    """`weights` read the grid's features if `reads_grid`, the kernel's and the motion, joined.

    `ridge` scores the actions from the motion alone. As in a taught model, a label's score goes to
    `unknown` if the best of those doesn't lead by the label's floor.
    """

    weights: NDArray[Any]
    bias: NDArray[Any]
    ridge: NDArray[Any]
    floors: NDArray[Any]  # Empty for a model without `unknown`.
    validation: dict[str, float]
    reads_grid: bool
    kernel: Kernel


class _Part(NamedTuple):
    """One of the heads: its fit to all rows, and each row's logits while it was held out."""

    weights: NDArray[Any]
    bias: NDArray[Any]
    held_out: NDArray[Any]


class _Blend(NamedTuple):
    shares: NDArray[Any]
    cross_entropy: float
    temperature: float
    validation: dict[str, float]


def fit_head(samples: Samples, folds: list[Fold], use_movement: bool, keep: float | None) -> Head:
    """The folds choose the settings. The result is fitted to all rows."""
    parts = [_best_logistic(samples.grid, samples, folds)]
    kernel, movement = _kernel_ridge(samples, folds)
    if use_movement:
        parts.append(movement)
    actions = ~np.isin(samples.labels, RESERVED_LABELS)
    ridge, floors = np.zeros(0), np.zeros(0)
    if samples.motion.size:
        parts.append(_part(_ridge, samples.motion, samples, folds))
        ridge = parts[-1].weights * actions[:, None] / _RIDGE_GAIN
        if keep and UNKNOWN not in samples.labels:
            floor = _floor(parts[-1].held_out / _RIDGE_GAIN, samples.targets, actions, keep)
            floors = np.where(actions, floor, _NEVER)

    blend, reads_grid = _best_blend(parts, samples), True
    if parts[1:]:  # The grid's backbone costs a fifth of a prediction, and must earn that.
        without = _best_blend(parts[1:], samples)
        if blend.cross_entropy >= _GRID_GAIN * without.cross_entropy:
            blend, reads_grid, parts = without, False, parts[1:]
    shares = blend.shares / blend.temperature
    weights = [share * part.weights for share, part in zip(shares, parts, strict=True)]
    if not use_movement:
        weights.insert(int(reads_grid), np.zeros_like(movement.weights))
    bias = shares @ [part.bias for part in parts]
    return Head(np.hstack(weights), bias, ridge, floors, blend.validation, reads_grid, kernel)


def _best_blend(parts: list[_Part], samples: Samples) -> _Blend:
    logits = np.array([part.held_out for part in parts])
    blends = [np.divide(x, sum(x)) for x in product(_PARTS, repeat=len(parts)) if 1 in x]
    trials = (_Blend(x, *_judged(np.tensordot(x, logits, 1), samples)) for x in blends)
    return min(trials, key=lambda trial: trial.cross_entropy)


def _best_logistic(x: NDArray[Any], samples: Samples, folds: list[Fold]) -> _Part:
    trials = (_part(partial(_logistic, strength=c), x, samples, folds) for c in _STRENGTHS)
    return min(trials, key=lambda part: _judged(part.held_out, samples)[0])


def _kernel_ridge(samples: Samples, folds: list[Fold]) -> tuple[Kernel, _Part]:
    """On the movement. The part's weights read the likenesses."""
    low, high = np.quantile(samples.movement.astype(float), [_OUTLYING, 1 - _OUTLYING], axis=0)
    x = samples.movement.clip(low, high)
    scale = 1 / (x.std(0) + 0.1 * np.median(x.std(0)) + 1e-3)
    scale /= np.sqrt(2 * (x * scale).var(0).sum() + 1)  # Two windows are then about 1 apart.
    likeness = Nystroem(gamma=1, n_components=min(len(x), _LANDMARKS), random_state=0)
    part = _part(_ridge, likeness.fit_transform(x * scale), samples, folds)
    kernel = Kernel(low, high, scale, likeness.components_)
    return kernel, part._replace(weights=part.weights @ likeness.normalization_)


def _part(
    fit: Callable[..., Linear], x: NDArray[Any], samples: Samples, folds: list[Fold]
) -> _Part:
    """Logits are NaN for rows that no fold holds out, or whose label it then never saw."""
    logits = np.full((len(x), len(samples.labels)), np.nan)
    for training, held in folds:
        weights, bias = fit(x, samples, training)
        fair = held & (bias[samples.targets] > _NEVER)
        logits[fair] = x[fair] @ weights.T + bias
    return _Part(*fit(x, samples, np.ones(len(x), bool)), logits)


def _logistic(
    x: NDArray[Any], samples: Samples, rows: NDArray[np.bool_], strength: float
) -> Linear:
    weights, bias = np.zeros((len(samples.labels), x.shape[1])), _known(samples, rows)
    if len(known := np.flatnonzero(bias == 0)) < 2:
        return weights, bias
    mean, spread = x[rows].mean(0), x[rows].std(0)
    spread += 0.1 * np.median(spread) + 1e-6
    model = LogisticRegression(C=strength, max_iter=300).fit(
        (x[rows] - mean) / spread, samples.targets[rows], _importance(samples, rows)
    )
    fitted = known[-len(model.coef_) :]  # Of two labels, only the second gets weights.
    weights[fitted] = model.coef_ / spread
    bias[fitted] = model.intercept_ - weights[fitted] @ mean
    return weights, bias


def _ridge(x: NDArray[Any], samples: Samples, rows: NDArray[np.bool_]) -> Linear:
    """As in a taught model. With no intercept, all its scores are low for a strange action."""
    wanted = _RIDGE_GAIN * np.eye(len(samples.labels))[samples.targets[rows]]
    model = Ridge(_RIDGE_PENALTY, fit_intercept=False)
    model.fit(x[rows], wanted, _importance(samples, rows))
    return model.coef_, _known(samples, rows)


def _known(samples: Samples, rows: NDArray[np.bool_]) -> NDArray[Any]:
    """A bias that rules out the labels which these rows lack."""
    return np.where(np.isin(range(len(samples.labels)), samples.targets[rows]), 0, _NEVER)


def _importance(samples: Samples, rows: NDArray[np.bool_]) -> NDArray[Any]:
    """Each label weighs alike, and so does each of its clips."""
    targets, clips = samples.targets[rows], samples.clips[rows]
    each = 1 / np.bincount(clips)[clips]
    return np.asarray(each * each.sum() / len(set(targets)) / np.bincount(targets, each)[targets])


def _floor(
    scores: NDArray[Any], targets: NDArray[Any], actions: NDArray[np.bool_], keep: float
) -> float:
    """From the actions' held-out ridge scores."""
    rows = actions[targets] & ~np.isnan(scores[:, 0])
    ordered = np.pad(scores[rows][:, actions].clip(min=-1), [(0, 0), (0, len(RESERVED_LABELS))])
    places = actions.cumsum()[targets[rows]] - 1
    return Calibration.fit(ordered, places, keep, _HIGHEST_FLOOR).threshold


def _judged(logits: NDArray[Any], samples: Samples) -> tuple[float, float, dict[str, float]]:
    """The clips' mean cross-entropy at the best temperature, that temperature, and a summary."""
    clips = np.unique(samples.clips[~np.isnan(logits[:, 0])])
    if not len(clips):
        return 0, 1, {}
    by_clip = [logits[(samples.clips == clip) & ~np.isnan(logits[:, 0])] for clip in clips]
    targets = np.array([samples.targets[samples.clips == clip][0] for clip in clips])
    seen = np.unique(samples.targets)
    temperature = fit_temperature([x[:, seen] for x in by_clip], np.searchsorted(seen, targets))
    scores = np.stack([softmax(x / temperature, axis=1).mean(0) for x in by_clip])
    cross_entropy = float(-np.log(scores[np.arange(len(clips)), targets].clip(min=1e-3)).mean())
    top1 = float(np.mean(scores.argmax(1) == targets))
    return cross_entropy, temperature, {"clips": len(clips), "top1": top1}
