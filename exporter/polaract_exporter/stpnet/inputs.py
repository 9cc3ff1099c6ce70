"""What a network sees of the four planes. It is in the graph, so all bundles take the same."""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

CHANNELS = {"raw": 4, "stokes": 3, "pol": 3, "intensity": 1}

# How much each channel counts in the flow. Glass shows only in S1 and S2, so they count double.
_FLOW_WEIGHTS = {"raw": [0.5] * 4, "stokes": [0.5, 1, 1], "pol": [0.1, 1, 0.5], "intensity": [0.5]}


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


class Motion(Appearance):
    """Lucas-Kanade flow in place of the picture, from which a network would learn the room.

    All channels share one flow at each scale, so a thing that shows in any of them is seen to move.
    """

    weights: Tensor

    def __init__(self, names: Sequence[str], scales: Sequence[int]) -> None:
        super().__init__(names)
        self.scales = scales
        self.channels = 2 * len(scales)
        weights = torch.tensor([weight for name in names for weight in _FLOW_WEIGHTS[name]])
        self.register_buffer("weights", weights.view(-1, 1, 1), persistent=False)

    def forward(self, planes: Tensor) -> Tensor:
        """One frame, ready for `flow`. The root makes shot noise the same at every brightness."""
        return _blurred(super().forward(planes.clamp(min=0).sqrt()) * self.weights)

    def flow(self, before: Tensor, after: Tensor) -> Tensor:
        """(N, 2 a scale, H, W) within -2 to 2: motion to the right, then down."""
        mean, change = (before + after) / 2, after - before
        size, flows = [int(side) for side in mean.shape[2:]], []
        for finer, scale in pairwise([1, *self.scales]):
            if scale > finer:
                both = functional.avg_pool2d(torch.cat([mean, change], 1), scale // finer)
                mean, change = torch.split(_blurred(both), len(self.weights), dim=1)
            flow = _lucas_kanade(mean, change)
            flows.append(functional.interpolate(flow, size) if scale > 1 else flow)
        return torch.cat(flows, 1)


class _BoxMeans(torch.autograd.Function):
    """Unpadded means of squares. torch is fastest with shifted sums, and ONNX with one node."""

    @staticmethod
    def forward(_: Any, x: Tensor, side: int) -> Tensor:
        for axis in (2, 3):
            first, *others = (x.narrow(axis, i, x.shape[axis] - side + 1) for i in range(side))
            x = reduce(Tensor.add_, others[1:], first + others[0])
        return x.div_(side * side)

    @staticmethod
    def symbolic(graph: Any, x: Any, side: int) -> Any:
        return graph.op("AveragePool", x, kernel_shape_i=[side, side])


def _blurred(x: Tensor) -> Tensor:
    x = functional.pad(x, (1, 1, 1, 1), mode="replicate")
    blurred: Tensor = _BoxMeans.apply(_BoxMeans.apply(x, 2), 2)
    return blurred


def _lucas_kanade(picture: Tensor, change: Tensor) -> Tensor:
    padded = functional.pad(picture, (1, 1, 1, 1), mode="replicate") / 2
    dx = padded[:, :, 1:-1, 2:] - padded[:, :, 1:-1, :-2]
    dy = padded[:, :, 2:, 1:-1] - padded[:, :, :-2, 1:-1]
    pairs = ((dx, dx), (dy, dy), (dx, dy), (dx, change), (dy, change))
    products = zip(*(torch.split(a * b, 1, dim=1) for a, b in pairs), strict=True)
    summed = reduce(torch.add, (torch.cat(channel, 1) for channel in products))
    means = _BoxMeans.apply(functional.pad(summed, (2, 2, 2, 2)), 5)
    xx, yy, xy, xt, yt = torch.split(means, 1, dim=1)
    # The damping grows with the contrast, or along a sharp edge rounding would decide the answer.
    damping = 4e-6 + 1e-2 * (xx + yy)
    xx, yy = xx + damping, yy + damping
    flow = torch.cat([xy * yt - yy * xt, xy * xt - xx * yt], 1) / (xx * yy - xy * xy)
    flow = torch.tanh(flow / 2)
    return flow - flow.mean((2, 3), keepdim=True)
