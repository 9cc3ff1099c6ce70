"""From a torch module to an ONNX file whose only free axis is the batch."""

import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

OPSET = 17


def write_onnx(
    module: nn.Module, inputs: dict[str, Tensor], outputs: list[str], path: Path
) -> None:
    with warnings.catch_warnings(), torch.no_grad():
        # Tracing warns of each shape that it fixes, and of its successor, which is far slower.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            path,
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes={name: {0: "batch"} for name in [*inputs, *outputs]},
            opset_version=OPSET,
            dynamo=False,
        )
