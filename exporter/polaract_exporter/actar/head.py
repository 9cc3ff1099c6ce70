"""ActAR's classifier: a ridge head, as a taught model has, on the blocks that validation keeps."""

from pathlib import Path
from statistics import fmean

import numpy as np
import onnx.compose
import torch
from torch import nn

from polaract.errors import BundleError
from polaract.features.extractor import Block
from polaract.features.pooling import columns
from polaract.labels.examples import Example
from polaract.labels.splits import Split
from polaract.progress import console
from polaract.recognizers.actar.recognizer import CLASSIFIER_GRAPH
from polaract.recognizers.bundle import Card
from polaract.recognizers.history import Figures
from polaract.schemas import NO_ACTION
from polaract.session import Session
from polaract.training.heads import Head, choose_blocks
from polaract.training.ridge import Array, Origin, Ridge, Samples
from polaract_exporter.actar.classifier import Likeness, SideBySide, Standardised
from polaract_exporter.onnx_export import TOLERANCE, write_onnx

_PENALTY = 0.25
_MOST_UNKNOWN = 0.3  # The highest threshold, as a share of the usual lead.
# The grid's backbone costs a fifth of a prediction, and must earn that.
_WEIGHTS = {"grid": (0, 1, 3), "movement": (1, 0.3, 3), "motion": (1,)}


@torch.no_grad()
def write_classifier(
    bundle: Path,
    card: Card,
    backbone: nn.Module,
    grid_features: Array,
    inputs: dict[str, Array],
    origins: list[Origin],
    learnt: list[Example],
    folds: list[Split],
    keep: float,
) -> None:
    """`inputs` have a row for each origin. It tells the card what was kept and found."""
    read = inputs | {"grid": grid_features}
    makers = {"grid": Standardised, "movement": Likeness, "motion": nn.Identity}
    parts = {name: makers[name](values) for name, values in read.items()}
    features = {
        x: torch.cat([*map(parts[x], torch.split(torch.tensor(read[x]), 64))]) for x in parts
    }
    blocks = [
        Block(x, len(v.T), _WEIGHTS[x] if len(read) > 1 else (1,)) for x, v in features.items()
    ]
    rows = np.pad(np.hstack(list(features.values())), [(0, 1), (0, 0)])  # Then a still scene.
    targets = [*map(card.labels.index, [*(x.example.label for x in origins), NO_ACTION])]
    places = dict(zip(blocks, columns(blocks), strict=True))
    samples = Samples(rows[:, None], places, card.labels, np.array(targets), origins)

    ridge = Ridge(samples, folds, _PENALTY)
    weights = choose_blocks(ridge, (1,), (1,) * len(blocks))
    head = Head.fit(ridge, weights, [(1,)], keep, _MOST_UNKNOWN)
    if held_out := head.predictions():
        card.results.validation = Figures(
            clips=len(held_out), top1=fmean(x.right for x in held_out)
        )
    if not weights[0]:
        console.print("The grid of key poses adds little here, so the model is served without it")
        del card.parts["backbone"], blocks[0]

    parts["grid"] = nn.Sequential(backbone.cpu(), parts["grid"])
    model, some = (
        SideBySide(parts[x.name] for x in blocks),
        slice(None, None, -(-len(origins) // 3)),
    )
    tried = {x.name: torch.tensor(inputs[x.name][some]).float() for x in blocks}
    matrix = head.matrix(samples.among(learnt), blocks)
    write_onnx(model, tried, ["features"], path := bundle / CLASSIFIER_GRAPH)
    first = onnx.load(path)
    head.calibration.write(path, matrix)
    (last := onnx.load(path)).ir_version = first.ir_version
    onnx.save(onnx.compose.merge_models(first, last, [("features", "features")]), path)

    [scores] = Session(path).run(*(x.numpy() for x in tried.values()))
    expected = head.calibration.probabilities(model(*tried.values()).numpy() @ matrix.T)
    if not (difference := float(abs(scores - expected).max())) <= TOLERANCE:
        raise BundleError(f"{CLASSIFIER_GRAPH} differs from torch by {difference:.2g}")
    card.results.export_difference = difference
    card.training.parameters = matrix.size + sum(x.numel() for x in model.parameters())
