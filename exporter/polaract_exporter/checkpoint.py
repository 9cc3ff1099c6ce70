"""A training run's state on disk, from which an interrupted run goes on."""

import shutil
from collections import defaultdict
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from polaract.files import replacing
from polaract.learning.cache import cache_folder


class Checkpoint:
    """Its key covers the recipe and the data, so the same command finds it, and no other does."""

    def __init__(self, key: str) -> None:
        self._path = cache_folder() / "runs" / key / "state.safetensors"

    def save(self, step: int, model: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        tensors = {f"model/{name}": value for name, value in model.state_dict().items()}
        for index, state in optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer/{index}/{name}": value for name, value in state.items()}
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(self._path) as draft:
            save_tensors(tensors | {"step": torch.tensor(step)}, draft)

    def restore(self, model: nn.Module, optimizer: torch.optim.Optimizer) -> int:
        """The number of steps that are done."""
        if not self._path.exists():
            return 0
        tensors = load_file(self._path)
        model.load_state_dict({name: tensors[f"model/{name}"] for name in model.state_dict()})
        states: dict[int, dict[str, Tensor]] = defaultdict(dict)
        parameters = optimizer.param_groups[0]["params"]
        for key, value in tensors.items():
            if key.startswith("optimizer/"):
                _, index, name = key.split("/")
                # In the parameter's own memory layout, which fused optimizers take for granted.
                like = parameters[int(index)]
                states[int(index)][name] = (
                    torch.empty_like(like).copy_(value) if value.ndim else value
                )
        optimizer.load_state_dict(optimizer.state_dict() | {"state": dict(states)})
        return int(tensors["step"])

    def discard(self) -> None:
        shutil.rmtree(self._path.parent, ignore_errors=True)


def save_tensors(tensors: dict[str, Tensor], path: Path) -> None:
    save_file({name: value.detach().cpu().contiguous() for name, value in tensors.items()}, path)
    path.chmod(0o644)  # The service may run as another user.
