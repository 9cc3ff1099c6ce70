"""Wrapping a user's own ONNX classifier, so that it takes and gives what every bundle does."""

from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from polaract.errors import BundleError, SettingError
from polaract.polarization.reduce import Size
from polaract.recognizers.bundle import Card
from polaract.recognizers.bundle_writing import drafted, write_card
from polaract.recognizers.history import Training
from polaract.recognizers.loading import load
from polaract.recognizers.stpnet import WINDOW_GRAPH
from polaract.session import Session

Axes: TypeAlias = Literal["NCTHW", "NTCHW", "NTHWC"]
Inputs: TypeAlias = Literal["raw", "stokes", "intensity"]

# Each channel as a mix of the four planes, by the input's name and its number of channels.
_MIXES: dict[tuple[str, int], list[list[float]]] = {
    ("raw", 4): np.eye(4).tolist(),
    ("stokes", 3): [[1, 0, 1, 0], [1, 0, -1, 0], [0, 1, 0, -1]],
    ("intensity", 1): [[0.25] * 4],
    ("intensity", 3): [[0.25] * 4] * 3,
}


def import_model(
    path: Path, out: Path, labels: list[str], fps: float, inputs: Inputs, axes: Axes, peak: float
) -> Card:
    """`peak` is the value that the model expects of a frame's brightest pixel."""
    session = Session(path)
    if (len(session.inputs), len(session.outputs)) != (1, 1):
        raise BundleError(f"{path} must have one input and one output")
    [(source, shape)], [result] = session.inputs.items(), session.outputs
    if len(shape) != 5 or not all(isinstance(side, int) for side in shape[1:]):
        raise BundleError(f"{path} takes {shape}; expected {axes}, fixed but for the batch")
    sides = dict(zip(axes, shape, strict=True))
    if (inputs, sides["C"]) not in _MIXES:
        raise BundleError(
            f"{path} takes {shape}, which as {axes} has {sides['C']} channels and so isn't "
            f"{inputs}; check --axes and --inputs"
        )
    if len(set(labels)) != len(labels) or len(labels) < 2:
        raise SettingError("--labels: expected two or more different labels, in the model's order")
    scores = _trial(session, path, [1, *shape[1:]], peak)
    if scores.shape != (1, len(labels)):
        raise BundleError(f"{path} gives shape {scores.shape}, and there are {len(labels)} labels")

    model = onnx.load(path)
    mix = np.array(_MIXES[inputs, sides["C"]], np.float32)[..., None, None, None] * peak / 65535
    window, output, weights, mixed = (f"polaract_{x}" for x in ("window", "scores", "mix", "mixed"))
    are_probabilities = scores.min() >= 0 and abs(scores.sum() - 1) < 1e-4
    nodes = [
        helper.make_node("Conv", [window, weights], [mixed]),
        helper.make_node("Transpose", [mixed], [source], perm=["NCTHW".index(a) for a in axes]),
        *model.graph.node,
        helper.make_node("Identity" if are_probabilities else "Softmax", [result], [output]),
    ]
    graph = helper.make_graph(
        nodes,
        "window",
        [_tensor(window, [shape[0], 4, sides["T"], sides["H"], sides["W"]])],
        [_tensor(output, [shape[0], len(labels)])],
        [*model.graph.initializer, numpy_helper.from_array(mix, weights)],
    )
    model.graph.CopyFrom(graph)
    card = Card(
        labels=labels,
        frames=sides["T"],
        fps=fps,
        size=Size(sides["W"], sides["H"]),
        inputs=[inputs],
        streams=False,
        training=Training(imported_from=path.name),
    )
    with drafted(out) as draft:
        onnx.save(model, draft / WINDOW_GRAPH)
        write_card(draft, card)
        load(draft, "cpu")
    return card


def _trial(session: Session, path: Path, shape: list[int], peak: float) -> NDArray[np.floating]:
    try:
        return session.run(np.random.default_rng(0).random(shape, np.float32) * peak)[0]
    except Exception as error:  # ONNX Runtime's errors share no other base.
        raise BundleError(f"{path} doesn't run on one float32 window: {error}") from error


def _tensor(name: str, shape: list[int | str]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
