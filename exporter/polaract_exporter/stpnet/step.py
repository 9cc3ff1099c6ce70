"""The network in its streaming form: one frame and the state in, scores and the next state out.

Each 3D convolution becomes a 2D one that has the frames as channels, because ONNX Runtime's fast
memory layouts are 2D only. After a window's worth of frames nothing is left of the first state.
"""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from polaract_exporter.stpnet.flow import FlowInput
from polaract_exporter.stpnet.inputs import shrunk
from polaract_exporter.stpnet.network import Branch, ConvBlock, Network, fitting


class Memory:
    """Hands out the state's tensors in the order of use, and collects their successors.

    Rows of the batch that aren't `due` keep their state.
    """

    def __init__(self, state: tuple[Tensor, ...], due: Tensor | None = None) -> None:
        self._state: Iterator[Tensor] = iter(state)
        self._due = due
        self.next_state: list[Tensor] = []

    def last(self, count: int, x: Tensor, axis: int = 1) -> Tensor:
        """The last `count` values of x, oldest first, stacked as channels."""
        if count == 1:
            return x
        past = next(self._state, None)
        if past is None:
            past = torch.cat([torch.zeros_like(x)] * (count - 1), axis)
        stack = torch.cat([past, x], axis)
        kept = stack.narrow(axis, int(x.shape[axis]), int(past.shape[axis]))
        if self._due is not None:
            kept = torch.where(self._due.reshape(-1, *[1] * (x.ndim - 1)), kept, past)
        self.next_state.append(kept)
        return stack


class StepBlock(nn.Module):
    def __init__(self, block: ConvBlock) -> None:
        super().__init__()
        assert isinstance(block.norm, nn.BatchNorm3d)
        fused = fuse_conv_bn_eval(block.conv, block.norm)
        self.weight = nn.Parameter(fused.weight.transpose(1, 2).flatten(1, 2).contiguous())
        assert fused.bias is not None
        self.bias = fused.bias
        self.taps, self.stride = fused.kernel_size[0], fused.stride[1]
        self.padding = fused.kernel_size[1] // 2
        self.activate, self._pool = block.activate, block.pool[1:]

    def forward(self, x: Tensor, memory: Memory) -> Tensor:
        stack = memory.last(self.taps, x)
        x = functional.conv2d(stack, self.weight, self.bias, self.stride, self.padding)
        return self.pool(self.activate(x))

    def pool(self, x: Tensor) -> Tensor:
        if self._pool == (1, 1):
            return x
        return functional.max_pool2d(x, fitting(self._pool, x), ceil_mode=True)


class Layers(nn.Module):
    """A branch's convolutions, from float32 to float32."""

    def __init__(self, branch: Branch, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.blocks = [StepBlock(block) for block in branch.blocks if isinstance(block, ConvBlock)]
        self.registered = nn.ModuleList(self.blocks).to(dtype)
        self.dtype = dtype

    def forward(self, x: Tensor, memory: Memory) -> Tensor:
        x = x.to(self.dtype)
        for block in self.blocks:
            x = block(x, memory)
        return x.float()


class Step(nn.Module):
    """Only the convolutions take another precision: flow needs float32, and the head is small."""

    def __init__(self, network: Network, layers_of: Callable[[Branch], Layers] = Layers) -> None:
        super().__init__()
        self.network = network.eval()
        self.layers = nn.ModuleList(map(layers_of, network.branches))
        self.eval()

    def forward(self, frame: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        """Without a state, it starts from zeros."""
        return self.step(frame, Memory(state))

    def step(self, frame: Tensor, memory: Memory) -> tuple[Tensor, ...]:
        recipe, pooled = self.network.recipe, []
        planes = shrunk(frame, 1 if recipe.service_shrinks else recipe.shrink)
        for branch, layers in zip(self.network.branches, self.layers, strict=True):
            x = branch.input(planes)
            if isinstance(branch.input, FlowInput):
                x = branch.input.flow(memory.last(2, x)[:, : int(x.shape[1])], x)
            features = branch.pool_space(layers(x, memory))
            history = memory.last(recipe.frames - recipe.reach, features[:, None])
            pooled.append(branch.pool_time(history.transpose(1, 2)))
        return self.network.scores(torch.cat(pooled, 1)), *memory.next_state


class BatchStep(Step):
    """For many cameras at once, of which only some have a new frame."""

    def forward(self, frame: Tensor, due: Tensor, *state: Tensor) -> tuple[Tensor, ...]:  # type: ignore[override]
        return self.step(frame, Memory(state, due > 0))
