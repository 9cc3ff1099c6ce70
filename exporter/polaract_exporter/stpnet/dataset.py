"""Batches of windows for training."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from polaract.learning.examples import Example, Recording
from polaract_exporter.recipe import StpNetRecipe
from polaract_exporter.stpnet.augment import augmented, mirrored
from polaract_exporter.stpnet.frame_cache import FrameCache
from polaract_exporter.windows import WindowCutter, windows_of


class WindowDataset:
    """A batch depends on the seed and its number alone, so a run can be resumed and repeated."""

    def __init__(
        self,
        examples: list[Example],
        labels: list[str],
        caches: dict[Recording, FrameCache],
        recipe: StpNetRecipe,
        everything: list[Example],
    ) -> None:
        """No window reaches into an example of `everything` that isn't one of `examples`."""
        cutters = {k: WindowCutter(x.times_s, recipe.frames, recipe.fps) for k, x in caches.items()}
        windows = windows_of(examples, everything, cutters, recipe.sampling == "sliding")
        self._recipe, self._windows = recipe, list(windows.values())
        self._caches = [caches[example.recording] for example in windows]
        self.targets = np.array([labels.index(example.label) for example in windows], int)
        counts = Counter(self.targets.tolist())
        self.class_weights = torch.tensor([1 / max(counts[k], 1) for k in range(len(labels))])

    def __len__(self) -> int:
        return len(self.targets)

    def batch(self, number: int) -> tuple[list[Tensor], Tensor]:
        """Windows of shape (1, 4, T, H, W), and their labels' indices."""
        recipe = self._recipe
        turns = range(number * recipe.batch, (number + 1) * recipe.batch)
        chosen = [self._drawn(turn, recipe.balance == "sampling") for turn in turns]
        rng = np.random.default_rng([recipe.seed, 1, number])
        return [_tensor(self._window(i, rng)) for i in chosen], torch.tensor(self.targets[chosen])

    def fixed_windows(self) -> Iterator[list[Tensor]]:
        for cache, windows in zip(self._caches, self._windows, strict=True):
            yield [_tensor(cache.read(each)) for each in windows.fixed(self._recipe.sampling)]

    def some_windows(self, most: int, varied: bool = False) -> Iterator[tuple[Tensor, int]]:
        """Windows with their labels' indices, in turn. Where clips are few, each gives several.

        If `varied`, half of them are changed as in training.
        """
        rng = np.random.default_rng([self._recipe.seed, 2])
        for turn in range(min(most, (8 if varied else 4) * len(self))):
            index = self._drawn(turn, balanced=True)
            if varied and rng.random() < 0.5:
                window = self._window(index, rng)
            else:
                window = self._caches[index].read(self._windows[index].random(rng))
            yield _tensor(window), int(self.targets[index])

    def _drawn(self, turn: int, balanced: bool) -> int:
        """Each pass is a shuffle. Balanced, the labels take turns, and each has its own passes."""
        pool, salt = np.arange(len(self)), 0
        if balanced:
            present = np.unique(self.targets)
            turn, salt = turn // len(present), int(present[turn % len(present)])
            pool = pool[self.targets == salt]
        lap, place = divmod(turn, len(pool))
        return int(
            np.random.default_rng([self._recipe.seed, 0, salt, lap]).permutation(pool)[place]
        )

    def _window(self, index: int, rng: np.random.Generator) -> NDArray[np.float32]:
        recipe, windows = self._recipe, self._windows[index]
        if recipe.sampling == "sliding":
            positions = windows.random(rng)
        else:
            [positions] = windows.fixed(recipe.sampling)
        window = self._caches[index].read(positions)
        if recipe.mirror and rng.random() < 0.5:
            window = mirrored(window)
        return augmented(window, rng) if recipe.augment else window


def _tensor(window: NDArray[np.float32]) -> Tensor:
    return torch.from_numpy(window).permute(3, 0, 1, 2).expand(4, -1, -1, -1)[None]
