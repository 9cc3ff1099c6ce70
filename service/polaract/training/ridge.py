"""Ridge regression on one-hot labels, with cross-validation.

There are far fewer samples than features, so it is solved in the dual. The kernel is a weighted sum
over windows and blocks, and so another choice of those costs one more solve.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from polaract.features.extractor import Block
from polaract.labels.examples import Example, Recording
from polaract.labels.splits import Split
from polaract.schemas import NO_ACTION, UNKNOWN

Array: TypeAlias = NDArray[Any]

MOST_SAMPLES = 4000  # Solving takes their number cubed.


class Origin(NamedTuple):
    """Where a sample comes from."""

    example: Example
    time_s: float
    augmented: bool = False
    share: float = 1  # How much it counts, beside the other samples of its label.


@dataclass(frozen=True)
class Samples:
    """They end with one more than there are origins: a still scene, which is `none`."""

    features: NDArray[np.float32]  # (samples, windows, width)
    blocks: dict[Block, slice]  # Where each lies along the width.
    labels: list[str]
    targets: NDArray[np.intp]  # (delays, samples): the label's index, for each delay.
    origins: list[Origin]

    def among(self, examples: Sequence[Example]) -> NDArray[np.bool_]:
        """Which samples lie in these examples' time."""
        inside = np.zeros(len(self.features), bool)
        for example in examples:
            if found := self._by_recording.get(example.recording):
                span = example.positions(found[0])
                inside[found[1][span.start : span.stop]] = True
        return inside

    @cached_property
    def _by_recording(self) -> dict[Recording, list[Array]]:
        """The samples' times, rising, and their indices."""
        pairs = defaultdict(list)
        for index, origin in enumerate(self.origins):
            pairs[origin.example.recording].append((origin.time_s, index))
        return {key: list(map(np.array, zip(*sorted(x), strict=True))) for key, x in pairs.items()}


class Ridge:
    def __init__(
        self,
        samples: Samples,
        folds: Sequence[Split],
        penalty: float,
        always: Sequence[Example] = (),
    ) -> None:
        """The examples `always` are learnt in every fold."""
        self.samples, self._penalty, self._always = samples, penalty, samples.among(always)
        self._shares = np.array([origin.share for origin in samples.origins])
        self.folds: list[tuple[Array, Array]] = []  # Which samples are learnt, and which held out.
        self.validated = np.zeros(len(samples.features), bool)
        for fold in folds:
            learnt = self.learnt_from(fold.training)
            # A label that the fold never learnt says nothing about the model.
            known = np.append(samples.targets[0, learnt], samples.labels.index(NO_ACTION))
            held = samples.among(fold.validation) & np.isin(samples.targets[0], known)
            self.folds.append((learnt, held))
            self.validated |= held

    def learnt_from(self, examples: list[Example]) -> Array:
        return self.samples.among(examples) | self._always

    def kernel(self, weights: Array) -> Array:
        """Takes (windows, blocks) weights."""
        features, places = self.samples.features, list(self.samples.blocks.values())
        total = np.zeros((len(features), len(features)), np.float32)
        for window, block in np.argwhere(weights):
            own = features[:, window, places[block]]
            total += np.float32(weights[window, block]) * (own @ own.T)
        return total

    def held_out(self, kernel: Array) -> Array:
        """(delays, samples, labels): each sample's scores from the fold that holds it out."""
        scores = np.zeros((*self.samples.targets.shape, len(self.samples.labels)), np.float32)
        for learnt, held in self.folds:
            scores[:, held] = kernel[held] @ self.duals(kernel, learnt)
        return scores

    def quality(self, scores: Array, delay: int) -> float:
        """Accuracy as a mean over labels, with near misses counted in part so that it is smooth."""
        scores, targets = scores[delay, self.validated], self.samples.targets[delay, self.validated]
        if not len(targets):
            return 0
        right = np.eye(scores.shape[1], dtype=bool)[targets]
        margins = scores[right] - np.where(right, -1, scores).max(1)
        credit = (1 + np.tanh(margins / (0.3 * abs(scores.max(1)).mean() + 1e-9))) / 2
        return float(np.mean([credit[targets == label].mean() for label in np.unique(targets)]))

    def right(self, scores: Array) -> int:
        """How many samples of real footage are named right, without a delay."""
        real = self.validated & [*(not origin.augmented for origin in self.samples.origins), False]
        return int(np.sum(scores[0, real].argmax(1) == self.samples.targets[0, real]))

    def duals(self, kernel: Array, learnt: Array) -> Array:
        """(delays, samples, labels). Each label counts alike, however many samples it has."""
        real, targets, labels = np.flatnonzero(learnt), self.samples.targets, self.samples.labels
        rows, shares = np.append(real, len(learnt) - 1), self._shares[real]
        totals = np.bincount(targets[0, real], shares, len(labels))
        evenness = totals[targets[0, real]] * np.count_nonzero(totals) / shares.sum() / shares
        system = kernel[np.ix_(rows, rows)]
        system[np.diag_indices(len(rows))] += np.append(self._penalty * evenness, 1e-3)
        # `unknown` wins where nothing else scores.
        wanted = np.diag(~np.isin(labels, UNKNOWN)).astype(np.float32)[targets[:, rows].T]
        duals = np.zeros((len(learnt), *wanted.shape[1:]), np.float32)
        duals[rows] = np.linalg.solve(system, wanted.reshape(len(rows), -1)).reshape(wanted.shape)
        return duals.swapaxes(0, 1)
