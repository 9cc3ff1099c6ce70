"""A branch's streaming convolutions in 8-bit integers, for export to ONNX."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from polaract_exporter.stpnet.network import Branch, Network
from polaract_exporter.stpnet.step import Layers, Memory, StepBlock

# With all 8 bits, processors without VNNI overflow in sums of pairs, and give other scores.
_LARGEST_WEIGHT = 63
_USUAL_PEAK = 0.75


class Grid(NamedTuple):
    """A byte q stands for (q - zero) * step."""

    step: Tensor
    zero: Tensor

    @classmethod
    def spanning(cls, low: float, high: float) -> "Grid":
        step = max(high - low, 1e-6) / 255
        return cls(torch.tensor(step), torch.tensor(round(-low / step), dtype=torch.uint8))


@torch.no_grad()
def calibrate(network: Network, windows: Iterable[Tensor]) -> dict[Branch, list[Grid]]:
    """A grid for each branch's input and for each block's output, from shrunk windows.

    It spans what most windows reach. The rare peak beyond would make all other values coarse.
    """
    spans: dict[Branch, list[list[tuple[float, float]]]] = {b: [] for b in network.branches}
    for window in windows:
        for branch, x in zip(network.branches, network.see(window), strict=True):
            maps = [x]
            for block in branch.blocks:
                maps.append(block(maps[-1]))
            spans[branch].append([(-float(m.min()), float(m.max())) for m in maps])
    return {
        branch: [
            Grid.spanning(-float(below), float(above))
            for below, above in torch.tensor(seen).clamp(min=0).quantile(_USUAL_PEAK, 0)
        ]
        for branch, seen in spans.items()
    }


class Int8Layers(Layers):
    """For ReLU alone, which a grid that starts at 0 applies by itself.

    ONNX Runtime's integer kernels want the channels last. The state is kept so, and the runtime
    then removes the changes of layout. Only the input, with its few channels, is stacked first.
    """

    def __init__(self, branch: Branch, grids: list[Grid]) -> None:
        super().__init__(branch)
        self.grids = grids
        self.kernels = [_kernel(*pair) for pair in zip(self.blocks, grids[:-1], strict=True)]

    def forward(self, x: Tensor, memory: Memory) -> Tensor:
        x = _Quantize.apply(x, *self.grids[0])
        for number, (block, kernel) in enumerate(zip(self.blocks, self.kernels, strict=True)):
            if number == 0:
                x = memory.last(block.taps, x)
            else:
                x = memory.last(block.taps, x.permute(0, 2, 3, 1), axis=3).permute(0, 3, 1, 2)
            grids = *self.grids[number], *self.grids[number + 1]
            x = _Convolve.apply(x, *grids, *kernel, block.stride, block.padding)
            x = block.pool(x)
        return x.float() * self.grids[-1].step


def _kernel(block: StepBlock, grid: Grid) -> tuple[Tensor, Tensor, Tensor]:
    """Whole-number weights, each filter's step, and biases in the units of the sums."""
    weight, bias = block.weight.detach(), block.bias.detach()
    # The step of a filter that has died is bounded, so that its bias still fits in 32 bits.
    steps = torch.maximum(
        weight.abs().amax((1, 2, 3)) / _LARGEST_WEIGHT, bias.abs() / grid.step / 2**30
    )
    steps = steps.clamp(min=1e-12)
    whole = (weight / steps.view(-1, 1, 1, 1)).round().to(torch.int8)
    return whole, steps, (bias / steps / grid.step).round().to(torch.int32)


class _Quantize(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, x: Tensor, step: Tensor, zero: Tensor) -> Tensor:
        return ((x / step).round() + zero).clamp(0, 255).to(torch.uint8)

    @staticmethod
    def symbolic(graph: Any, *values: Any) -> Any:
        return graph.op("QuantizeLinear", *values)


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, x: Tensor, *values: Any) -> Tensor:
        step, zero, out_step, out_zero, weight, steps, bias, stride, padding = values
        sums = functional.conv2d(x.float() - zero, weight.float(), bias.float(), stride, padding)
        y = sums.contiguous() * (step * steps).view(-1, 1, 1)
        return _Quantize.forward(None, y, out_step, out_zero)

    @staticmethod
    def symbolic(graph: Any, x: Any, *values: Any) -> Any:
        step, zero, out_step, out_zero, weight, steps, bias, stride, padding = values
        symmetric = graph.op("Constant", value_t=torch.zeros((), dtype=torch.int8))
        operands = x, step, zero, weight, steps, symmetric, out_step, out_zero, bias
        return graph.op("QLinearConv", *operands, strides_i=[stride] * 2, pads_i=[padding] * 4)
