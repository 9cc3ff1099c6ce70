"""From a recipe and a split to an STP-Net bundle's files."""

import hashlib
from contextlib import ExitStack
from pathlib import Path

import torch

from polaract.errors import SettingError
from polaract.learning.rule_fitting import rules_for_clips
from polaract.learning.splits import Split
from polaract.progress import console
from polaract.recognizers.bundle import Card
from polaract_exporter.actar.parts import install_pose_models
from polaract_exporter.checkpoint import Checkpoint
from polaract_exporter.pretrained import backbone_part
from polaract_exporter.recipe import StpNetRecipe
from polaract_exporter.stpnet.dataset import WindowDataset
from polaract_exporter.stpnet.export import WEIGHTS, export, load_network
from polaract_exporter.stpnet.fitting import Trainer, add_unknown
from polaract_exporter.stpnet.frame_cache import frame_caches
from polaract_exporter.stpnet.network import Network
from polaract_exporter.stpnet.quantization import quantize


def train_stpnet(
    recipe: StpNetRecipe, parts: Split, bundle: Path, start: Path | None, once_written: ExitStack
) -> Card:
    """The checkpoint stays until `once_written` is closed, so a later failure loses no training."""
    seen = parts.training + parts.validation
    earlier = load_network(start) if start else None
    credits = install_pose_models(bundle) if recipe.mask == "person" else {}
    caches = frame_caches(seen + parts.test, recipe, bundle)
    if recipe.backbone:
        credits["backbone"] = backbone_part(recipe.backbone).credit()
    if recipe.inputs != [["intensity"]] and not any(caches[e.recording].polarized for e in seen):
        console.print("These clips hold no polarization, so the model will read intensity alone")
        recipe = recipe.model_copy(update={"inputs": [["intensity"]]})

    if parts.validates_events:  # The event rules need recordings that the model never saw.
        recipe = recipe.model_copy(update={"refit": 0})

    torch.manual_seed(recipe.seed)
    network = Network(recipe, len(parts.labels), pretrained=True)
    if earlier:
        _start_from(*earlier, network, parts.labels)
    origin = (start / WEIGHTS).read_bytes() if start else b""
    run = (recipe, parts, [cache.path for cache in caches.values()])
    checkpoint = Checkpoint(hashlib.sha256(repr(run).encode() + origin).hexdigest()[:32])
    trainer = Trainer(network, checkpoint)
    training, held_out, both = (
        WindowDataset(examples, parts.labels, caches, recipe, seen + parts.test)
        for examples in (parts.training, parts.validation, seen)
    )
    trainer.fit(training, held_out, both)
    labels = add_unknown(network, parts.labels, training, held_out)

    validation = {"clips": len(held_out), "top1": float(trainer.validation_top1)}
    card = Card(
        **recipe.model_dump(include=set(Card.model_fields) - {"inputs"}),
        labels=labels,
        events=rules_for_clips(seen, (recipe.frames - 1) / recipe.fps),
        parts=credits,
        inputs=list(dict.fromkeys(name for branch in recipe.inputs for name in branch)),
        training={
            "recipe": recipe.model_dump(mode="json"),
            "parameters": sum(parameter.numel() for parameter in network.parameters()),
            "started_from": start and start.resolve().name,
        },
        results={"validation": validation} if len(held_out) else {},
    )
    card.results["export_difference"] = export(network, card, seen, bundle)
    card.results.update(quantize(network, card, training, held_out, bundle))
    once_written.callback(checkpoint.discard)
    return card


def _start_from(earlier: Network, card: Card, network: Network, labels: list[str]) -> None:
    """Takes every weight, but of the output layer only the rows of the labels that both have."""
    earlier.novelty = None
    learnt = card.labels[: earlier.output.out_features]
    weights, own = earlier.state_dict(), network.state_dict()
    for name in ("output.weight", "output.bias"):
        if weights[name].shape[1:] == own[name].shape[1:]:
            for label in set(labels) & set(learnt):
                own[name][labels.index(label)] = weights[name][learnt.index(label)]
            weights[name] = own[name]
    weights["temperature"] = own["temperature"]
    if {k: v.shape for k, v in weights.items()} != {k: v.shape for k, v in own.items()}:
        raise SettingError("--from: that bundle's layers differ from this recipe's")
    network.load_state_dict(weights)
