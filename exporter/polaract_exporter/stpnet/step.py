"""The network in its streaming form: one frame and the state in, scores and the next state out.

Each 3D convolution becomes a 2D one that has the frames as channels, because ONNX Runtime's fast
memory layout is 2D only. After a window's worth of frames nothing is left of the first state.
"""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from polaract_exporter.stpnet.inputs import Motion, shrunk
from polaract_exporter.stpnet.network import Block, Network, fitting


class Memory:
    """Hands out the state's tensors in the order of use, and collects their successors."""

    def __init__(self, state: tuple[Tensor, ...]) -> None:
        self._state: Iterator[Tensor] = iter(state)
        self.next_state: list[Tensor] = []

    def last(self, count: int, x: Tensor) -> Tensor:
        """The last `count` values of x, oldest first, stacked as channels."""
        if count == 1:
            return x
        past = next(self._state, None)
        if past is None:
            past = torch.cat([torch.zeros_like(x)] * (count - 1), 1)
        stack = torch.cat([past, x], 1)
        self.next_state.append(stack[:, x.shape[1] :])
        return stack


class StepBlock(nn.Module):
    def __init__(self, block: Block) -> None:
        super().__init__()
        assert isinstance(block.norm, nn.BatchNorm3d)
        fused = fuse_conv_bn_eval(block.conv, block.norm)
        self.weight = nn.Parameter(fused.weight.transpose(1, 2).flatten(1, 2).contiguous())
        self.bias = fused.bias
        self.taps, self.stride = fused.kernel_size[0], fused.stride[1]
        self.activate, self.pool = block.activate, block.pool[1:]

    def forward(self, x: Tensor, memory: Memory) -> Tensor:
        padding = self.weight.shape[-1] // 2
        x = functional.conv2d(
            memory.last(self.taps, x), self.weight, self.bias, self.stride, padding
        )
        x = self.activate(x)
        if self.pool == (1, 1):
            return x
        return functional.max_pool2d(x, fitting(self.pool, x), ceil_mode=True)


class Step(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network.eval()
        self.blocks = [
            [StepBlock(b) for b in branch.blocks if isinstance(b, Block)]
            for branch in network.branches
        ]
        self.registered = nn.ModuleList(block for blocks in self.blocks for block in blocks)
        self.eval()

    def forward(self, frame: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        """Without a state, it starts from zeros."""
        memory, recipe = Memory(state), self.network.recipe
        planes, pooled = shrunk(frame, recipe.shrink), []
        for branch, blocks in zip(self.network.branches, self.blocks, strict=True):
            x, length = branch.input(planes), recipe.frames
            if isinstance(branch.input, Motion):
                x, length = branch.input.flow(memory.last(2, x)[:, : x.shape[1]], x), length - 1
            for block in blocks:
                x, length = block(x, memory), length - (block.taps - 1)
            features = memory.last(length, branch.pool_space(x))
            pooled.append(
                branch.pool_time(features.reshape(-1, length, x.shape[1]).transpose(1, 2))
            )
        return self.network.head(pooled).softmax(1), *memory.next_state
