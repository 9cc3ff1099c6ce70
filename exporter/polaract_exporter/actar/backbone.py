"""The ImageNet network that reads ActAR's grid, and the fine-tuning of its last layers.

The layers before those never change. What they give is worked out once, and not in each epoch.
"""

import math
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from polaract.errors import SettingError
from polaract.progress import console, track
from polaract_exporter.pretrained import timm_model
from polaract_exporter.recipe import ActarRecipe

_BATCH = 32
_FITTED_LOSS = 0.02  # Below it, further epochs change next to nothing.


class _ImageNetInput(nn.Module):
    def __init__(self, about: dict[str, Any]) -> None:
        super().__init__()
        self._about = about

    def forward(self, grid: Tensor) -> Tensor:
        """From (B, S, S, 3), 0 to 255, blue first."""
        mean, spread = (grid.new_tensor(self._about[key]) * 255 for key in ("mean", "std"))
        return ((grid[..., [2, 1, 0]] - mean) / spread).permute(0, 3, 1, 2)


class Backbone(nn.Sequential):
    """From grids to their pooled features."""

    def __init__(self, recipe: ActarRecipe) -> None:
        super().__init__()
        model = timm_model(recipe.backbone, pretrained=True)
        names = [name for name, _ in model.named_children()]
        names = names[: names.index("global_pool")]
        if recipe.last_layer not in (None, *names):
            raise SettingError(f"last_layer: {recipe.backbone} has {', '.join(names)}")
        layers = list(model.children())[: names.index(recipe.last_layer or names[-1]) + 1]
        layers.append(model.global_pool)
        cut = -1 - (recipe.tuned_layers or len(layers)) if recipe.epochs else len(layers)
        self.frozen = nn.Sequential(_ImageNetInput(model.pretrained_cfg), *layers[:cut])
        self.tuned = nn.Sequential(*layers[cut:])
        self._recipe, self._device = recipe, "cuda" if torch.cuda.is_available() else "cpu"
        self.eval()

    def frozen_maps(self, grids: NDArray[Any], file: IO[bytes]) -> NDArray[np.float16]:
        """What the frozen layers give for each grid. The file holds them, since they are large."""
        for maps in self._batches(self.frozen, grids, "Reading grids"):
            file.write(maps.astype(np.float16).tobytes())
        file.flush()
        return np.memmap(file, np.float16, "r").reshape(len(grids), *maps.shape[1:])

    def features(self, maps: NDArray[np.float16]) -> NDArray[np.float32]:
        return np.concatenate(list(self._batches(self.tuned, maps, "Pooling grids")))

    def fine_tune(
        self, maps: NDArray[np.float16], examples: Sequence[list[int]], targets: NDArray[Any]
    ) -> None:
        """With the paper's optimizer. An epoch shows one of each example's rows of `maps`."""
        recipe, tuned = self._recipe, self.tuned.to(self._device)
        torch.manual_seed(recipe.seed)
        rng = np.random.default_rng(recipe.seed)
        head = nn.Linear(self.features(maps[:1]).shape[1], targets.max() + 1).to(self._device)
        learning = [*tuned.parameters(), *head.parameters()]
        optimizer = torch.optim.Adam(learning, recipe.learning_rate, eps=1e-3)
        tuned.train()
        for epoch in track(range(1, recipe.epochs + 1), "Fine-tuning"):
            rows, losses = rng.permutation([rng.choice(own) for own in examples]), []
            for batch in np.array_split(rows, math.ceil(len(rows) / _BATCH)):
                logits = head(tuned(self._tensor(maps[batch])))
                loss: Any = functional.cross_entropy(logits, self._tensor(targets[batch]).long())
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                losses.append(loss.item())
            if np.mean(losses) < _FITTED_LOSS:
                console.print(f"The backbone fits its grids after {epoch} epochs")
                break
        tuned.eval()

    @torch.no_grad()
    def _batches(self, part: nn.Module, values: NDArray[Any], title: str) -> Iterator[NDArray[Any]]:
        part.to(self._device)
        for start in track(range(0, len(values), 8), title):
            yield part(self._tensor(values[start : start + 8])).cpu().numpy()

    def _tensor(self, values: NDArray[Any]) -> Tensor:
        return torch.tensor(values, device=self._device).float()
