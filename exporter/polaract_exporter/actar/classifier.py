"""The network that names the action: a backbone on the grid, and the heads beside it."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from polaract.learning.teaching.unknown import RIVALRY
from polaract.progress import track
from polaract_exporter.actar.heads import Head
from polaract_exporter.pretrained import timm_model
from polaract_exporter.stpnet.novelty import with_unknown

_BATCH = 32
_UNKNOWN_SOFTNESS = 0.02  # In ridge scores, which are near 1 for a taught example.


class GridFeatures(nn.Module):
    def __init__(self, backbone: str) -> None:
        super().__init__()
        self.backbone = timm_model(backbone, pretrained=True).eval()

    def forward(self, grid: Tensor) -> Tensor:
        """From (B, S, S, 3), 0 to 255, blue first."""
        about = self.backbone.pretrained_cfg
        mean, spread = (grid.new_tensor(about[key]) * 255 for key in ("mean", "std"))
        features: Tensor = self.backbone(
            ((grid[..., [2, 1, 0]] - mean) / spread).permute(0, 3, 1, 2)
        )
        return features

    @torch.no_grad()
    def of(self, grids: NDArray[Any]) -> NDArray[np.float32]:
        device = next(self.parameters()).device
        starts = track(range(0, len(grids), 8), "Reading grids")
        batches = (torch.tensor(grids[i : i + 8], device=device).float() for i in starts)
        return torch.cat([self(batch).cpu() for batch in batches]).numpy()

    def fine_tune(
        self,
        grids: NDArray[Any],
        rows: NDArray[Any],
        targets: NDArray[Any],
        epochs: int,
        rate: float,
    ) -> None:
        """On those rows, with the paper's optimizer."""
        device = next(self.parameters()).device
        head = nn.Linear(self.backbone.num_features, targets.max() + 1).to(device)
        optimizer = torch.optim.Adam([*self.parameters(), *head.parameters()], rate, eps=1e-3)
        self.train()
        for _ in track(range(epochs), "Fine-tuning"):
            shuffled = rows[torch.randperm(len(rows)).numpy()]
            for batch in np.array_split(shuffled, math.ceil(len(rows) / _BATCH)):
                logits = head(self(torch.tensor(grids[batch], device=device).float()))
                loss: Any = functional.cross_entropy(
                    logits, torch.tensor(targets[batch]).to(device)
                )
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
        self.eval()


class Classifier(nn.Module):
    def __init__(self, features: GridFeatures | None, head: Head) -> None:
        super().__init__()
        self.features = features.cpu() if features else None
        self.weights, self.bias, self.ridge, self.floors = map(
            _parameter, (head.weights, head.bias, head.ridge, head.floors)
        )
        self.low, self.high, self.scale, self.landmarks = map(_parameter, head.kernel)

    def forward(self, *inputs: Tensor) -> Tensor:
        """Takes the grid if it has a backbone, the movement, and perhaps the motion."""
        grid = [self.features(inputs[0])] if self.features else []
        movement, *motion = inputs[len(grid) :]
        point = movement.maximum(self.low).minimum(self.high) * self.scale
        likeness = (-(point[:, None] - self.landmarks).square().sum(2)).exp()
        scores = functional.linear(
            torch.cat([*grid, likeness, *motion], 1), self.weights, self.bias
        ).softmax(1)
        if not len(self.floors):
            return scores
        best_two = functional.linear(motion[0], self.ridge).topk(2).values
        lead = best_two[:, :1] - RIVALRY * best_two[:, 1:]
        return with_unknown(scores, (self.floors - lead) / _UNKNOWN_SOFTNESS)


def _parameter(values: NDArray[Any]) -> nn.Parameter:
    return nn.Parameter(torch.tensor(values).float())
