"""A taught model's two heads, and which kinds of features validation gives them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from polaract.learning.examples import Example
from polaract.learning.teaching import graphs
from polaract.learning.teaching.report import Judged
from polaract.learning.teaching.ridge import Array, Choice, Ridge
from polaract.learning.teaching.unknown import Calibration
from polaract.recognizers.taught.descriptors import KINDS

ORDER_WEIGHTS = [(1.0, 0.25), (1.0, 1.0)]  # Of a clip's mean, and of its order.


@dataclass(frozen=True)
class Head:
    ridge: Ridge
    choice: Choice
    kernel: Array
    scores: Array  # Held out.
    calibration: Calibration

    @classmethod
    def fit(
        cls,
        ridge: Ridge,
        kinds: tuple[float, ...],
        windows: Sequence[tuple[float, ...]],
        keep: tuple[float, float],
        with_network: bool = False,
    ) -> "Head":
        """`with_network` says that the last kind is a network's, whose weight is to be chosen."""
        if with_network:
            kinds = ridge.choose_network(Choice(windows[-1], kinds)).kinds
        choice, kernel, scores = ridge.choose_windows(kinds, windows)
        targets = ridge.samples.targets[choice.delay, ridge.judged]
        return cls(
            ridge, choice, kernel, scores, Calibration.fit(scores[ridge.judged], targets, *keep)
        )

    def weights(self, taught: Array, kinds: list[int]) -> Array:
        """Of these kinds, and without the windows that count for nothing."""
        weights = self.ridge.weights(self.choice, self.kernel, taught)
        return weights[:, np.flatnonzero(self.choice.windows)][:, :, kinds]

    def write(self, path: Path, examples: list[Example], kinds: list[int]) -> None:
        weights = self.weights(self.ridge.taught_by(examples), kinds)
        graphs.write_head(path, weights, self.calibration)

    def judged(
        self, examples: list[Example | None], kinds: tuple[float, ...] | None = None
    ) -> list[Judged]:
        """The samples' examples with their held-out scores, or those that other `kinds` give."""
        ridge, scores = self.ridge, self.scores
        if kinds and kinds != self.choice.kinds:
            scores = ridge.held_out(ridge.kernel(Choice(self.choice.windows, kinds).blocks))[0]
        rows = self.calibration.probabilities(scores).tolist()
        return [
            Judged(example, dict(zip(ridge.labels, row, strict=True)))
            for example, row, judged in zip(examples, rows, ridge.judged, strict=False)
            if example and judged
        ]


def for_clips(kinds: tuple[float, ...]) -> tuple[float, ...]:
    """Bare direction steadies a short window on a new person. A whole clip has enough without."""
    return tuple(0.2 if at == KINDS.index("direction") else x for at, x in enumerate(kinds))
