"""Batches of windows for training. Their frames are picked as serving picks them."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from polaract.clips.sampling import centre_indices, even_indices, picked
from polaract.labels.examples import Example
from polaract.training.augment import augmented, mirrored
from polaract.training.windows import ExampleWindows, Positions, windows_of
from polaract_exporter.recipe import StpNetRecipe
from polaract_exporter.stpnet.frame_cache import FrameClip

_MOST_FIXED_WINDOWS = 8


class _CachedFrame(NamedTuple):
    position: int
    time_s: float


class WindowCutter:
    """Which of a clip's cached frames make the windows of one example."""

    def __init__(self, windows: ExampleWindows[FrameClip], recipe: StpNetRecipe) -> None:
        self._windows, self._recipe, self._times_s = windows, recipe, windows.clip.times_s
        self._action = windows.clip.positions(windows.example)
        self._timed = len(windows.ends) and recipe.sampling == "sliding"
        self._window_s = (recipe.frames - 1) / recipe.fps

    def fixed(self) -> list[Positions]:
        """The windows that the service would classify the example by; of sliding ones, a few."""
        frames, sampling = self._recipe.frames, self._recipe.sampling
        if self._timed:
            return [self._ending_at(x, 1) for x in self._windows.some_ends(3, _MOST_FIXED_WINDOWS)]
        if sampling == "even":
            return [self._action.start + np.array(even_indices(len(self._action), frames))]
        run = self._picked(self._action, 1)
        if sampling == "centre" or len(run) <= frames:
            return [run[centre_indices(len(run), frames)]]
        count = min(len(run) // frames + 1, _MOST_FIXED_WINDOWS)
        return [run[start:][:frames] for start in even_indices(len(run) - frames + 1, count)]

    def random(self, rng: np.random.Generator) -> Positions:
        """A short clip is either looped, as when it is posted, or placed once, as on a camera."""
        own, action, speed = self._windows, self._action, rng.uniform(0.9, 1.1)
        if self._timed:  # Starts and ends decide an event's times, so they get half of the turns.
            ends = own.edges if len(own.edges) and rng.random() < 0.5 else own.ends
            return self._ending_at(rng.choice(ends), speed)
        start_s, end_s = self._times_s[[action.start, action.stop - 1]]
        if (spare_s := end_s - start_s - speed * self._window_s) >= 0 or rng.random() < 0.5:
            return self._starting_at(start_s + spare_s * rng.random(), action, speed)
        run = self._picked(action, speed)
        return run[(rng.integers(len(run)) + np.arange(self._recipe.frames)) % len(run)]

    def _ending_at(self, end: int, speed: float) -> Positions:
        start_s = self._times_s[end] - speed * self._window_s
        return self._starting_at(start_s, range(self._windows.span.start, end + 1), speed)

    def _starting_at(self, start_s: float, among: range, speed: float) -> Positions:
        """Beyond `among` the picture stands still."""
        frames, fps = self._recipe.frames, self._recipe.fps
        first = int(np.searchsorted(self._times_s, start_s - 0.25 / fps))
        first = min(max(first, among.start), among.stop - 1)
        before = min(max(round((self._times_s[first] - start_s) * fps / speed), 0), frames - 1)
        found = self._picked(range(first, among.stop), speed, frames - before)
        return np.pad(found, (before, frames - before - len(found)), "edge")

    def _picked(self, positions: range, speed: float, most: int | None = None) -> Positions:
        frames = (_CachedFrame(at, float(self._times_s[at])) for at in positions)
        return np.array(
            [x.position for x in islice(picked(frames, self._recipe.fps / speed), most)]
        )


class WindowDataset:
    """A batch depends on the seed and its number alone, so a run can be resumed and repeated."""

    def __init__(
        self,
        examples: list[Example],
        labels: list[str],
        clips: list[FrameClip],
        recipe: StpNetRecipe,
    ) -> None:
        window_s = (recipe.frames - 1) / recipe.fps
        found = list(windows_of(clips, examples, window_s, recipe.fps))
        self._recipe, self._cutters = recipe, [WindowCutter(each, recipe) for each in found]
        self._clips = [each.clip for each in found]
        self.targets = np.array([labels.index(each.example.label) for each in found], int)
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
        for clip, cutter in zip(self._clips, self._cutters, strict=True):
            yield [_tensor(clip.read(each)) for each in cutter.fixed()]

    def some_windows(self, most: int) -> Iterator[Tensor]:
        """Of each label in turn. Where clips are few, each gives several."""
        rng = np.random.default_rng([self._recipe.seed, 2])
        for turn in range(min(most, 4 * len(self))):
            index = self._drawn(turn, balanced=True)
            yield _tensor(self._clips[index].read(self._cutters[index].random(rng)))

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
        recipe, cutter = self._recipe, self._cutters[index]
        positions = cutter.random(rng) if recipe.sampling == "sliding" else cutter.fixed()[0]
        window = self._clips[index].read(positions)
        if recipe.mirror and rng.random() < 0.5:
            window = mirrored(window)
        return augmented(window, rng) if recipe.augment else window


def _tensor(window: NDArray[np.float32]) -> Tensor:
    return torch.from_numpy(window).permute(3, 0, 1, 2).expand(4, -1, -1, -1)[None]
