"""What a network sees of the four planes. It is in the graph, so all bundles take the same."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

CHANNELS = {"raw": 4, "stokes": 3, "pol": 3, "intensity": 1}


def shrunk(planes: Tensor, factor: int) -> Tensor:
    """(N, 4, H, W) of any scale, averaged down and divided by each frame's mean."""
    planes = functional.avg_pool2d(planes, factor) if factor > 1 else planes
    return planes / planes.mean((1, 2, 3), keepdim=True).clamp(min=1e-12)


def derive(planes: Tensor, name: str) -> Tensor:
    """The paper's inputs, with its S0 = I0 + I90."""
    if name == "raw":
        return planes
    i0, i45, i90, i135 = torch.split(planes, 1, dim=1)
    s0 = i0 + i90
    if name == "intensity":
        return s0
    s1, s2 = i0 - i90, i45 - i135
    if name == "stokes":
        return torch.cat([s0, s1, s2], 1)
    # Whole-number pixels often give exact zeros, on which runtimes' atan2 disagree.
    aop = torch.atan2(s2 + 1e-5, s1 + 1e-5) / math.pi
    dop = (torch.sqrt(s1 * s1 + s2 * s2) / (s0 + 1e-3)).clamp(max=1)
    return torch.cat([aop, dop, s0], 1)


class Appearance(nn.Module):
    def __init__(self, names: Sequence[str]) -> None:
        super().__init__()
        self.names = names
        self.channels = sum(CHANNELS[name] for name in names)

    def forward(self, planes: Tensor) -> Tensor:
        return torch.cat([derive(planes, name) for name in self.names], 1)
