"""The network in its training form. Every recipe is these few parts, put together differently."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from polaract_exporter.recipe import Layer, StpNetRecipe
from polaract_exporter.stpnet.flow import FlowInput
from polaract_exporter.stpnet.inputs import Appearance, shrunk


def each_frame(clips: Tensor) -> Tensor:
    """(B, C, T, H, W) as (B * T, C, H, W)."""
    return clips.transpose(1, 2).flatten(0, 1)


def as_clips(frames: Tensor, length: int) -> Tensor:
    return frames.reshape(-1, length, *frames.shape[1:]).transpose(1, 2)


def fitting(pool: Sequence[int], x: Tensor) -> list[int]:
    """ONNX Runtime pools an axis that is shorter than the kernel to nothing."""
    return [min(size, int(side)) for size, side in zip(pool, x.shape[2:], strict=True)]


class ConvBlock(nn.Module):
    """One that streams neither pads, strides nor pools in time: a frame's output never changes."""

    def __init__(self, channels: int, layer: Layer, recipe: StpNetRecipe) -> None:
        super().__init__()
        in_time = not recipe.streams and layer.time > 1
        self.conv = nn.Conv3d(
            channels,
            layer.filters,
            (layer.time, layer.space, layer.space),
            stride=(layer.stride if in_time else 1, layer.stride, layer.stride),
            padding=(layer.time // 2 * in_time, layer.space // 2, layer.space // 2),
            bias=recipe.norm != "batch",
        )
        norm = nn.BatchNorm3d if recipe.norm == "batch" else nn.InstanceNorm3d
        self.norm = norm(layer.filters, affine=True)
        self.leak = recipe.leak
        self.pool = (layer.pool if in_time else 1, layer.pool, layer.pool)
        self.dropout = recipe.dropout if layer.pool * layer.stride > 1 and in_time else 0

    def forward(self, x: Tensor) -> Tensor:
        x = self.activate(self.norm(self._convolved(x)))
        if self.pool[1] > 1:
            x = functional.max_pool3d(x, fitting(self.pool, x), ceil_mode=True)
        return functional.dropout(x, self.dropout, self.training)

    def _convolved(self, x: Tensor) -> Any:
        """In bfloat16, torch's gradient reads stray memory if `x` is shorter than the kernel."""
        if self.training and any(map(operator.lt, x.shape[2:], self.conv.kernel_size)):
            with torch.autocast(x.device.type, enabled=False):
                return self.conv(x.float())
        return self.conv(x)

    @torch.no_grad()
    def start_with_change(self) -> None:
        """Makes each kernel sum to zero in time, and in each frame: it sees only edges that change.

        Random kernels give mostly the still scene, in which a small action is lost. After the norm
        their size changes nothing, except that the first steps can't undo larger ones.
        """
        kernels = self.conv.weight
        kernels -= kernels.mean(2, keepdim=True)
        kernels -= kernels.mean((1, 3, 4), keepdim=True)
        kernels *= 4

    def activate(self, x: Tensor) -> Tensor:
        return functional.leaky_relu(x, self.leak) if self.leak else functional.relu(x, True)


class FrozenBackbone(nn.Module):
    """An ImageNet network on each frame. It reads the first three channels, or one three times."""

    def __init__(self, name: str, pretrained: bool) -> None:
        super().__init__()
        from polaract_exporter.pretrained import timm_model

        self.model = timm_model(name, pretrained).requires_grad_(False)

    def forward(self, x: Tensor) -> Tensor:
        frames = each_frame(x)[:, :3].expand(-1, 3, -1, -1)
        # ImageNet's pictures, like these, then have a mean of 0 and a spread near 1.
        level = frames.mean((1, 2, 3), keepdim=True).clamp(min=1e-3)
        return as_clips(self.model.eval().forward_features(2 * (frames / level - 1)), x.shape[2])


class Branch(nn.Module):
    def __init__(self, names: list[str], recipe: StpNetRecipe, pretrained: bool) -> None:
        super().__init__()
        scales = recipe.flow_scales
        self.input = FlowInput(names, scales) if scales else Appearance(names)
        self.blocks = nn.Sequential()
        self.channels = self.input.channels
        first_in_time = next((x for x in recipe.layers if x.time > 1), None)
        for layer in recipe.layers:
            self.blocks.append(block := ConvBlock(self.channels, layer, recipe))
            if layer is first_in_time and not scales:
                block.start_with_change()
            self.channels = layer.filters
        if recipe.backbone:
            backbone = FrozenBackbone(recipe.backbone, pretrained)
            self.blocks.append(backbone)
            self.channels = backbone.model.num_features
        self.attention = nn.Conv2d(self.channels, 1, 3, padding=1) if recipe.attention else None
        self.by_max = recipe.pooling == "max"

    def see(self, frames: Tensor, length: int) -> Tensor:
        """From shrunk frames, (B * T, 4, H, W), to what the first layer reads."""
        seen = self.input(frames)
        if not isinstance(self.input, FlowInput):
            return as_clips(seen, length)
        clips = seen.reshape(-1, length, *seen.shape[1:])
        flow = self.input.flow(clips[:, :-1].flatten(0, 1), clips[:, 1:].flatten(0, 1))
        return as_clips(flow, length - 1)

    def forward(self, seen: Tensor) -> Tensor:
        return self.pool(self.blocks(seen))

    def pool(self, maps: Tensor) -> Tensor:
        return self.pool_time(as_clips(self.pool_space(each_frame(maps)), maps.shape[2]))

    def pool_space(self, maps: Tensor) -> Tensor:
        if self.attention:
            weights = self.attention(maps)
            # Weights below -1 would leave a maximum nothing but zeros, and nothing to learn from.
            maps = maps + maps * (weights.sigmoid() if self.by_max else weights)
        return maps.amax((2, 3)) if self.by_max else maps.mean((2, 3))

    def pool_time(self, features: Tensor) -> Tensor:
        """(B, C, T). The maximum finds what happens once, and the mean what keeps happening."""
        mean = features.mean(2)
        return torch.cat([mean, features.amax(2)], 1) if self.by_max else mean


class Network(nn.Module):
    temperature: Tensor

    def __init__(self, recipe: StpNetRecipe, labels: int, pretrained: bool = False) -> None:
        super().__init__()
        self.recipe = recipe
        self.branches = [Branch(list(names), recipe, pretrained) for names in recipe.inputs]
        self.parallel = nn.ModuleList(self.branches)
        width = sum(branch.channels * (1 + branch.by_max) for branch in self.branches)
        self.dense = nn.Sequential()
        for units in recipe.dense:
            self.dense.extend([nn.Linear(width, units), nn.ReLU()])
            width = units
        self.dense.append(nn.Dropout(recipe.dropout))
        self.output = nn.Linear(width, labels)
        self.register_buffer("temperature", torch.ones(()))

    def forward(self, window: Tensor) -> Tensor:
        """Probabilities, from (B, 4, T, H, W) planes of any scale."""
        return self.scores(self.features(self.see(window, self.recipe.shrink)))

    def see(self, window: Tensor, shrink: int = 1) -> list[Tensor]:
        """The part with nothing to learn. It needs full precision."""
        frames = shrunk(each_frame(window).contiguous(), shrink)
        return [branch.see(frames, window.shape[2]) for branch in self.branches]

    def features(self, seen: list[Tensor]) -> Tensor:
        """(B, width)."""
        return torch.cat([branch(x) for branch, x in zip(self.branches, seen, strict=True)], 1)

    def logits(self, features: Tensor) -> Tensor:
        logits: Tensor = self.output(self.dense(features))
        return logits / self.temperature

    def scores(self, features: Tensor) -> Tensor:
        return self.logits(features).softmax(1)
