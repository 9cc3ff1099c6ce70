"""DETR with ResNet-50 as a person detector, written over its published weights."""

import math
import tempfile
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import onnx
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from polaract.recognizers.actar.picture import Grey, as_batch
from polaract_exporter.onnx_export import write_onnx

HEIGHT, WIDTH = 240, 320
_BACKBONE = "model.backbone.conv_encoder.model."
_DEPTH, _HEADS, _LAYERS, _PERSON = 256, 8, 6, 1
_CALIBRATION_PICTURES = 6


class Detr(nn.Module):
    def __init__(self, weights: dict[str, Tensor]) -> None:
        super().__init__()
        self.weights = {name.removeprefix("model."): value for name, value in weights.items()}
        import timm

        self.backbone = timm.create_model("resnet50", features_only=True, out_indices=[4])
        own = {k.removeprefix(_BACKBONE): v for k, v in weights.items() if k.startswith(_BACKBONE)}
        self.backbone.load_state_dict(self.backbone.state_dict() | own)

    def forward(self, picture: Tensor) -> Tensor:
        """From (1, 3, H, W) within 0 to 1, to (1, 100, 5): a box, and the score of a person."""
        mean, spread = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
        [maps] = self.backbone((picture - mean) / spread)
        x = functional.conv2d(maps, *self._pair("input_projection")).flatten(2).transpose(1, 2)
        places = _sine_places(math.ceil(HEIGHT / 32), math.ceil(WIDTH / 32))
        for layer in (f"encoder.layers.{n}" for n in range(_LAYERS)):
            x = self._feed(layer, self._attend(f"{layer}.self_attn", x, places, x, places))

        queries = self.weights["query_position_embeddings.weight"][None]
        y = torch.zeros_like(queries)
        for layer in (f"decoder.layers.{n}" for n in range(_LAYERS)):
            y = self._attend(f"{layer}.self_attn", y, queries, y, queries)
            y = self._feed(layer, self._attend(f"{layer}.encoder_attn", y, queries, x, places))
        y = self._norm("decoder.layernorm", y)

        score = self._linear("class_labels_classifier", y).softmax(2)[..., _PERSON, None]
        for n in range(2):
            y = self._linear(f"bbox_predictor.layers.{n}", y).relu()
        box = self._linear("bbox_predictor.layers.2", y).sigmoid() * torch.tensor(
            [WIDTH, HEIGHT] * 2
        )
        centre, half = box[..., :2], box[..., 2:] / 2
        return torch.cat([centre - half, centre + half, score], 2)

    def _attend(
        self, name: str, x: Tensor, at: Tensor, source: Tensor, source_at: Tensor
    ) -> Tensor:
        q, k, v = (
            self._linear(f"{name}.{part}_proj", z)
            .reshape(1, -1, _HEADS, _DEPTH // _HEADS)
            .transpose(1, 2)
            for part, z in {"q": x + at, "k": source + source_at, "v": source}.items()
        )
        mixed = functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        return self._norm(f"{name}_layer_norm", x + self._linear(f"{name}.out_proj", mixed))

    def _feed(self, layer: str, x: Tensor) -> Tensor:
        change = self._linear(f"{layer}.fc2", self._linear(f"{layer}.fc1", x).relu())
        return self._norm(f"{layer}.final_layer_norm", x + change)

    def _linear(self, name: str, x: Tensor) -> Tensor:
        return functional.linear(x, *self._pair(name))

    def _norm(self, name: str, x: Tensor) -> Tensor:
        return functional.layer_norm(x, [_DEPTH], *self._pair(name))

    def _pair(self, name: str) -> tuple[Tensor, Tensor]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]


def _sine_places(rows: int, columns: int) -> Tensor:
    """(1, rows * columns, 256)."""
    turns = (torch.arange(1, n + 1) / n * 2 * math.pi for n in (rows, columns))
    phases = torch.cartesian_prod(*turns)[..., None] / 10000 ** (torch.arange(64) / 64)
    return torch.stack([phases.sin(), phases.cos()], 3).reshape(1, -1, _DEPTH)


def convert_detr(weights: Path, out: Path) -> None:
    example = {"picture": torch.zeros(1, 3, HEIGHT, WIDTH)}
    write_onnx(Detr(load_file(weights)), example, ["people"], out, batched=False)


def quantize_detr(graph: Path, out: Path) -> None:
    """The backbone in int8, with 7-bit weights, which processors without VNNI sum exactly.

    The transformer stays in float32: in int8 it misplaces boxes.
    Its ranges come from made-up pictures, so the graph is the same whatever it is trained with.
    """
    from onnxruntime import quantization

    rng = np.random.default_rng(0)
    inputs = ({"picture": as_batch(_dead_leaves(rng))} for _ in range(_CALIBRATION_PICTURES))
    with tempfile.TemporaryDirectory(dir=out.parent) as folder:
        prepared = Path(folder) / "prepared.onnx"
        quantization.quant_pre_process(
            graph, prepared, skip_optimization=True, skip_symbolic_shape=True
        )
        names = [node.name for node in onnx.load(prepared).graph.node]
        quantization.quantize_static(
            prepared,
            out,
            SimpleNamespace(get_next=lambda: next(inputs, None)),
            op_types_to_quantize=["Conv", "Relu", "Add", "MaxPool"],
            nodes_to_quantize=[name for name in names if "backbone" in name],
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
        )


def _dead_leaves(rng: np.random.Generator) -> Grey:
    """Overlapping ellipses of all sizes, which have the edges and contrasts of a photograph."""
    picture = np.full((HEIGHT, WIDTH), 128, np.uint8)
    for radius in np.sort(3 / np.sqrt(rng.uniform(4e-4, 1, 600)))[::-1]:
        centre = rng.uniform(0, WIDTH), rng.uniform(0, HEIGHT)
        ellipse = centre, (2 * radius * rng.uniform(0.2, 1), 3 * radius), rng.uniform(0, 180)
        cv2.ellipse(picture, ellipse, int(rng.integers(256)), -1, cv2.LINE_AA)
    return picture
