"""From a torch module to an ONNX file whose only free axis is the batch."""

import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

OPSET = 17
TOLERANCE = 1e-3  # Between torch's scores and a graph's.


def write_onnx(
    module: nn.Module,
    inputs: dict[str, Tensor],
    outputs: list[str],
    path: Path,
    batched: bool = True,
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
            dynamic_axes={name: {0: "batch"} for name in [*inputs, *outputs] if batched},
            opset_version=OPSET,
            dynamo=False,
        )
