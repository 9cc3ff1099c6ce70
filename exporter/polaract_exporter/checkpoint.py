"""A training run's state on disk, from which an interrupted run goes on."""

import shutil

import torch
from torch import nn

from polaract.cache import cache_folder
from polaract.files import replacing


class Checkpoint:
    """Its key covers the recipe and the data, so the same command finds it, and no other does."""

    def __init__(self, key: str) -> None:
        self._path = cache_folder() / "runs" / key / "state.pt"

    def save(self, step: int, model: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(self._path) as draft:
            torch.save((step, model.state_dict(), optimizer.state_dict()), draft)

    def restore(self, model: nn.Module, optimizer: torch.optim.Optimizer) -> int:
        """Returns the number of steps that are done."""
        if not self._path.exists():
            return 0
        step, weights, moments = torch.load(self._path, "cpu", weights_only=True)
        model.load_state_dict(weights)
        optimizer.load_state_dict(moments)
        return int(step)

    def discard(self) -> None:
        shutil.rmtree(self._path.parent, ignore_errors=True)
