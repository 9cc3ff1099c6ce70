"""A linear head, and the blocks and windows that validation chooses for it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from polaract.features.extractor import Block
from polaract.labels.examples import Example
from polaract.parallel import threads
from polaract.training.ridge import Array, Ridge
from polaract.training.unknown import ScoreCalibration

Weights: TypeAlias = tuple[float, ...]
"""How much each window, or each block, counts in the kernel."""

_LEAST_GAIN = 0.015  # In quality, for a choice to displace a simpler one.


class HeldOutPrediction(NamedTuple):
    """An example, with the scores of a model that didn't learn from it."""

    example: Example
    scores: dict[str, float]

    @property
    def answer(self) -> str:
        return max(self.scores, key=self.scores.__getitem__)

    @property
    def right(self) -> bool:
        return self.answer == self.example.label


class _Trial(NamedTuple):
    quality: float
    right: int  # How many real samples were named right.
    weights: Weights


def choose_blocks(
    ridge: Ridge, windows: Weights, factors: Weights, caution: float = 0.4
) -> Weights:
    """Each block starts at its first weight. Then the one change that gains most is made, in turn.

    A change must name more real samples right, and gain more than chance would among so few.
    """
    blocks = list(ridge.samples.blocks)
    best = np.array([block.weights[0] for block in blocks], float)
    if not (open := [n for n, block in enumerate(blocks) if block.weights[1:]]):
        return tuple(best)
    single = np.diag(factors)
    fixed = ridge.kernel(np.outer(windows, np.delete(best, open) @ np.delete(single, open, 0)))
    parts = {n: ridge.kernel(np.outer(windows, single[n])) for n in open}

    def tried(weights: Array) -> _Trial:
        kernel = fixed + sum(np.float32(weights[n]) * part for n, part in parts.items())
        scores = ridge.held_out(
            ridge.likeness(kernel / np.float32(sum(windows) * weights @ factors))
        )
        return _Trial(ridge.quality(scores), ridge.right(scores), tuple(weights))

    current = tried(best)
    least_gain = caution / np.sqrt(ridge.validated.sum() + 1)
    while open:
        kept = current.weights
        changes = [(n, x) for n in open for x in blocks[n].weights[1:]]
        with threads() as pool:
            trials = pool.map(tried, [np.r_[kept[:n], x, kept[n + 1 :]] for n, x in changes])
        gains = [
            (trial, n)
            for trial, (n, _) in zip(trials, changes, strict=True)
            if trial.quality >= current.quality + least_gain and trial.right > current.right
        ]
        if not gains:
            break
        current, n = max(gains, key=lambda x: x[0].quality - _LEAST_GAIN * blocks[x[1]].rank)
        open.remove(n)
    return current.weights


@dataclass(frozen=True)
class Head:
    ridge: Ridge
    weights: Array  # (windows, blocks), which add up to 1.
    kernel: Array
    scores: Array  # Held out.
    calibration: ScoreCalibration

    @classmethod
    def fit(
        cls, ridge: Ridge, blocks: Weights, candidates: Sequence[Weights], keep: float, most: float
    ) -> "Head":
        """Chooses among the windows' weights, which come in order of preference.

        `keep` and `most` are as for `ScoreCalibration.fitted`.
        """
        shares = np.divide(blocks, sum(blocks))
        parts = np.array([ridge.kernel(np.outer(x, shares)) for x in np.eye(len(candidates[0]))])

        def kernel(windows: Weights) -> Array:
            return np.tensordot(np.divide(windows, sum(windows), dtype=np.float32), parts, 1)

        scores = {windows: ridge.held_out(kernel(windows)) for windows in candidates}
        windows = max(
            candidates, key=lambda x: ridge.quality(scores[x]) - _LEAST_GAIN * candidates.index(x)
        )
        weights, own = np.outer(windows, shares) / sum(windows), scores[windows]
        samples, held = ridge.samples, ridge.validated
        calibration = ScoreCalibration(samples.labels).fitted(
            own[held], samples.targets[held], keep, most
        )
        return cls(ridge, weights, kernel(windows), own, calibration)

    def matrix(self, learnt: Array, blocks: Sequence[Block]) -> Array:
        """(labels, features) from the `learnt` samples, for these blocks and the used windows."""
        samples, duals = self.ridge.samples, self.ridge.duals(self.kernel, learnt)
        return np.hstack(
            [
                duals.T @ samples.features[:, window, place] * np.float32(weight)
                for window in np.flatnonzero(self.weights.any(1))
                for (block, place), weight in zip(
                    samples.blocks.items(), self.weights[window], strict=True
                )
                if block in blocks
            ]
        )

    def write(self, path: Path, training: list[Example], read: Sequence[Block]) -> None:
        """The graph takes each used window's features, which have the blocks `read`."""
        names = [block.name for block in self.ridge.samples.blocks]
        own = [x for x in self.ridge.samples.blocks if x.name in {each.name for each in read}]
        matrix = self.matrix(self.ridge.learnt_from(training), own)
        used = np.hstack([np.full(block.length + 1, block.name in names) for block in read])
        used = np.tile(used, np.count_nonzero(self.weights.any(1)))
        weights = np.zeros((len(matrix), len(used)), np.float32)
        weights[:, used] = matrix
        self.calibration.write(path, weights)

    def predictions(self) -> list[HeldOutPrediction]:
        return predictions(self.ridge, self.calibration.probabilities(self.scores))


def predictions(ridge: Ridge, probabilities: Array) -> list[HeldOutPrediction]:
    """For each validated example, the mean over those of its real samples that show its label."""
    samples, rows = ridge.samples, defaultdict(list)
    for index in np.flatnonzero(ridge.real):
        example = samples.origins[index].example
        if example.label == samples.labels[samples.targets[index]]:
            rows[example].append(probabilities[index])
    return [
        HeldOutPrediction(e, dict(zip(samples.labels, np.mean(own, 0).tolist(), strict=True)))
        for e, own in rows.items()
    ]
