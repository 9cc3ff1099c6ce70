"""Linear heads, by ridge regression on one-hot labels, and the choices that validation makes.

There are far fewer samples than features, so it is solved in the dual. The kernel is a weighted sum
over windows and kinds, and so another choice of those costs one more solve.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from polaract.learning.examples import Example
from polaract.learning.splits import Split
from polaract.learning.teaching.samples import Samples
from polaract.recognizers.taught.descriptors import INTENSITY_KINDS, KINDS
from polaract.schemas import NO_ACTION, UNKNOWN

Array: TypeAlias = NDArray[Any]
T = TypeVar("T")

_LEAST_GAIN = 0.015  # In quality, for a choice to displace a simpler one.
_POLARIZATION_WEIGHTS = (1.5, 8)
_NETWORK_SHARES = (0.8, 1, 0.5, 0.15)  # Of the kernel, in order of preference.
_POLARIZATION_ORDER = ("dop", "stokes_flow", "aop")  # AoP turns with the part, so it comes last.


@dataclass(frozen=True)
class Choice:
    """How much each window and kind counts in the kernel, and which delay's targets are learnt."""

    windows: tuple[float, ...]
    kinds: tuple[float, ...]
    delay: int = 0

    @property
    def blocks(self) -> Array:
        weights = np.outer(self.windows, self.kinds)
        return np.asarray(weights / weights.sum(), np.float32)


class Ridge:
    def __init__(
        self,
        samples: Samples,
        labels: list[str],
        folds: Sequence[Split],
        always: list[Example],
        penalty: float,
    ) -> None:
        """The examples `always` are taught in every fold."""
        self._always = samples.among(always)
        self.samples, self.labels, self._penalty = samples, labels, penalty
        self.folds: list[tuple[Array, Array]] = []
        for fold in folds:
            taught, held = self.taught_by(fold.training), samples.among(fold.validation)
            # A label that the fold was never taught says nothing about the model.
            known = np.append(samples.targets[0, taught], labels.index(NO_ACTION))
            self.folds.append((taught, held & np.isin(samples.targets[0], known)))
        self.judged = np.any(
            [np.zeros(len(samples.targets[0])), *(x for _, x in self.folds)], axis=0
        )

    def taught_by(self, examples: list[Example]) -> Array:
        return self.samples.among(examples) | self._always

    def kernel(self, blocks: Array) -> Array:
        count = self.samples.features.shape[2]
        total = np.zeros((count, count), np.float32)
        for window, kind in np.argwhere(blocks):
            block = self.samples.features[window, kind]
            total += blocks[window, kind] * (block @ block.T)
        return total

    def weights(self, choice: Choice, kernel: Array, taught: Array) -> Array:
        """(labels, windows, kinds, length), from the samples that `taught` marks."""
        duals = self._duals(kernel, taught)[choice.delay]
        weights = duals.T @ self.samples.features * choice.blocks[..., None, None]
        return np.asarray(weights).transpose(2, 0, 1, 3)

    def held_out(self, kernel: Array) -> Array:
        """(delays, samples, labels): each sample's scores from the fold that holds it out."""
        scores = np.zeros((*self.samples.targets.shape, len(self.labels)), np.float32)
        for taught, held in self.folds:
            scores[:, held] = kernel[held] @ self._duals(kernel, taught)
        return scores

    def quality(self, scores: Array, delay: int) -> float:
        """Accuracy as a mean over labels, with near misses counted in part so that it is smooth."""
        scores, targets = scores[delay, self.judged], self.samples.targets[delay, self.judged]
        if not len(targets):
            return 0
        right = np.eye(len(self.labels), dtype=bool)[targets]
        margins = scores[right] - np.where(right, -1, scores).max(1)
        credit = (1 + np.tanh(margins / (0.3 * abs(scores.max(1)).mean() + 1e-9))) / 2
        return float(np.mean([credit[targets == label].mean() for label in np.unique(targets)]))

    def accuracy(self, scores: Array, delay: int) -> float:
        """On real footage: the spoilt copies' noise spares polarization."""
        real = self.judged & ~self.samples.spoilt
        right = scores[delay, real].argmax(1) == self.samples.targets[delay, real]
        return float(right.sum() / max(len(right), 1))

    def choose_kinds(self, choice: Choice) -> Choice:
        """Adds each kind of polarization that gains, to a choice that reads only intensity."""
        plain, kinds = len(INTENSITY_KINDS), np.eye(len(choice.kinds))
        if len(kinds) < len(KINDS):
            return choice
        parts = [self.kernel(choice.blocks)]
        parts += [self.kernel(replace(choice, kinds=tuple(x)).blocks) for x in kinds[plain:]]

        def tried(weights: tuple[float, ...]) -> tuple[float, float, tuple[float, ...]]:
            scores = self.held_out(_mixed(parts, (sum(weights[:plain]), *weights[plain:])))
            accuracy = self.accuracy(scores, choice.delay)
            return self.quality(scores, choice.delay), accuracy, weights

        # A kind must name more real samples right, and gain more than chance would among so few.
        best_quality, best_accuracy, best = tried(choice.kinds)
        least_gain = max(2 * _LEAST_GAIN, 0.4 / np.sqrt(self.judged.sum() + 1))
        for kind in map(KINDS.index, _POLARIZATION_ORDER):
            trials = [(*best[:kind], x, *best[kind + 1 :]) for x in _POLARIZATION_WEIGHTS]
            quality, accuracy, trial = max(map(tried, trials))
            if quality >= best_quality + least_gain and accuracy > best_accuracy:
                best_quality, best_accuracy, best = quality, accuracy, trial
        return replace(choice, kinds=best)

    def choose_network(self, choice: Choice) -> Choice:
        """Weighs a network's features, which are the last kind, against all the descriptors."""
        sources = np.array(choice.kinds) / sum(choice.kinds), np.eye(len(choice.kinds))[-1]
        parts = [self.kernel(replace(choice, kinds=tuple(kinds)).blocks) for kinds in sources]

        def quality(share: float) -> float:
            scores = self.held_out(_mixed(parts, (1 - share, share)))
            return max(self.quality(scores, delay) for delay in range(len(scores)))

        share = _preferred(_NETWORK_SHARES, quality, _LEAST_GAIN)
        return replace(
            choice, kinds=tuple(((1 - share) * sources[0] + share * sources[1]).tolist())
        )

    def choose_windows(
        self, kinds: tuple[float, ...], candidates: Sequence[tuple[float, ...]]
    ) -> tuple[Choice, Array, Array]:
        """The best choice of windows and delay, with its kernel and its held-out scores.

        Candidates and delays come in order of preference. A delay makes every announcement later,
        so it has to gain more.
        """
        single = np.eye(len(candidates[0]))
        parts = [self.kernel(Choice(tuple(windows), kinds).blocks) for windows in single]
        scores = {windows: self.held_out(_mixed(parts, windows)) for windows in candidates}
        choices = [
            _preferred(
                [Choice(windows, kinds, delay) for windows in candidates],
                lambda choice: self.quality(scores[choice.windows], choice.delay),
                _LEAST_GAIN,
            )
            for delay in range(len(self.samples.targets))
        ]
        best = _preferred(choices, lambda x: self.quality(scores[x.windows], x.delay), 0.025)
        return best, _mixed(parts, best.windows), scores[best.windows][best.delay]

    def _duals(self, kernel: Array, taught: Array) -> Array:
        """(delays, samples, labels). Each label counts alike, however many samples it has."""
        real = np.flatnonzero(taught)
        rows, targets = np.append(real, len(taught) - 1), self.samples.targets
        counts = np.bincount(targets[0, real], minlength=len(self.labels))
        evenness = counts[targets[0, real]] * np.count_nonzero(counts) / max(len(real), 1)
        system = kernel[np.ix_(rows, rows)]
        system[np.diag_indices(len(rows))] += np.append(self._penalty * evenness, 1e-3)
        wanted = np.eye(len(self.labels), dtype=np.float32)[targets[:, rows].T]
        wanted[..., self.labels.index(UNKNOWN)] = 0  # It wins where nothing else scores.
        duals = np.zeros((len(taught), *wanted.shape[1:]), np.float32)
        duals[rows] = np.linalg.solve(system, wanted.reshape(len(rows), -1)).reshape(wanted.shape)
        return duals.swapaxes(0, 1)


def _mixed(kernels: Sequence[Array], weights: Sequence[float]) -> Array:
    shares = (np.array(weights) / sum(weights)).tolist()
    return np.asarray(sum(x * kernel for x, kernel in zip(shares, kernels, strict=True) if x))


def _preferred(options: Iterable[T], quality: Callable[[T], float], step: float) -> T:
    """The best, when each pays `step` for every one that comes before it."""
    return max(enumerate(options), key=lambda pair: quality(pair[1]) - step * pair[0])[1]
