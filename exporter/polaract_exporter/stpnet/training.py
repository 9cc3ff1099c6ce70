"""From a recipe and a split to an STP-Net bundle's files."""

import hashlib
from pathlib import Path

import torch

from polaract.errors import SettingError
from polaract.labels.examples import Example
from polaract.labels.splits import Split
from polaract.progress import console
from polaract.recognizers.bundle import Card
from polaract.recognizers.history import Figures
from polaract.training.driver import Fitted
from polaract_exporter.actar.parts import install_pose_models
from polaract_exporter.checkpoint import Checkpoint
from polaract_exporter.pretrained import backbone_part
from polaract_exporter.recipe import StpNetRecipe
from polaract_exporter.stpnet.dataset import WindowDataset
from polaract_exporter.stpnet.export import WEIGHTS, export, load_network
from polaract_exporter.stpnet.fitting import Trainer
from polaract_exporter.stpnet.frame_cache import frame_clips
from polaract_exporter.stpnet.network import Network
from polaract_exporter.stpnet.quantization import quantize


class StpNetLearner:
    checkpoint: Checkpoint

    def __init__(self, recipe: StpNetRecipe, start: Path | None) -> None:
        self._recipe, self._start = recipe, start

    def plan(self, examples: list[Example], bundle: Path) -> float:
        self._untested, recipe = examples, self._recipe
        if recipe.sampling == "sliding":
            self._recipe = recipe.with_window_for(examples, max(recipe.reach + 1, 8), 4.5, 30)
        return self._recipe.frames / self._recipe.fps

    def fit(self, parts: Split, bundle: Path) -> Fitted:
        console.print(parts.table())
        recipe, start, seen = self._recipe, self._start, parts.training + parts.validation
        credits = install_pose_models(bundle) if recipe.mask == "person" else {}
        clips = frame_clips(seen, recipe, bundle)
        if recipe.backbone:
            credits["backbone"] = backbone_part(recipe.backbone).credit()
        if recipe.inputs != [["intensity"]] and not any(clip.polarized for clip in clips):
            console.print(
                "These clips hold no polarization, so the model will read intensity alone"
            )
            recipe = recipe.model_copy(update={"inputs": [["intensity"]]})
        if parts.validates_events:  # The event rules need recordings that the model never saw.
            recipe = recipe.model_copy(update={"refit": 0})

        torch.manual_seed(recipe.seed)
        network = Network(recipe, len(parts.labels), pretrained=True)
        if start:
            _start_from(*load_network(start), network, parts.labels)
        run = repr((recipe, parts, [clip.folder for clip in clips])).encode()
        run += (start / WEIGHTS).read_bytes() if start else b""
        self.checkpoint = Checkpoint(hashlib.sha256(run).hexdigest()[:32])
        training, held_out, both = (
            WindowDataset(examples, parts.labels, clips, recipe)
            for examples in (parts.training, parts.validation, seen)
        )
        (trainer := Trainer(network, self.checkpoint)).fit(training, held_out, both)

        inputs = list(dict.fromkeys(name for branch in recipe.inputs for name in branch))
        card = recipe.card(self._untested, labels=parts.labels, parts=credits, inputs=inputs)
        card.training.parameters = sum(parameter.numel() for parameter in network.parameters())
        card.training.started_from = start.resolve().name if start else None
        if len(held_out):
            card.results.validation = Figures(
                clips=len(held_out), top1=trainer.validation_top1.item()
            )
        card.results.export_difference = export(network, card, seen, bundle)
        card.results.precisions = quantize(network, card, training, held_out, bundle)
        return Fitted(card)


def _start_from(earlier: Network, card: Card, network: Network, labels: list[str]) -> None:
    """Takes every weight, but of the output layer only the rows of the labels that both have."""
    weights, own = earlier.state_dict(), network.state_dict()
    for name in ("output.weight", "output.bias"):
        if weights[name].shape[1:] == own[name].shape[1:]:
            for label in set(labels) & set(card.labels):
                own[name][labels.index(label)] = weights[name][card.labels.index(label)]
            weights[name] = own[name]
    weights["temperature"] = own["temperature"]
    if {k: v.shape for k, v in weights.items()} != {k: v.shape for k, v in own.items()}:
        raise SettingError("--from: that bundle's layers differ from this recipe's")
    network.load_state_dict(weights)
