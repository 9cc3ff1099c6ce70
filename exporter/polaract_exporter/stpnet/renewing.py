"""Making a trained bundle's graphs anew from its weights."""

import shutil
from pathlib import Path

from polaract.cache import in_use
from polaract.labels.examples import Example
from polaract.labels.manifest import folded
from polaract.labels.splits import with_validation
from polaract.recognizers.bundle import Card
from polaract.recognizers.history import Results
from polaract_exporter.stpnet.dataset import WindowDataset
from polaract_exporter.stpnet.export import export, load_network
from polaract_exporter.stpnet.frame_cache import frame_clips, with_wanted_masks
from polaract_exporter.stpnet.quantization import quantize


@in_use()
def renew(bundle: Path, examples: list[Example], draft: Path) -> Card:
    """Test subjects decide nothing, not even the precision."""
    network, card = load_network(bundle)
    for part in (name for name in card.parts if name.endswith(".onnx")):
        shutil.copyfile(bundle / part, draft / part)
    card = card.model_copy(
        update={"results": Results(validation=card.results.validation, test=card.results.test)}
    )
    card.results.export_difference = export(network, card, examples, draft)
    if card.streams:
        tested, recipe = set(map(folded, card.training.subjects["test"])), network.recipe
        usable = [
            e for e in examples if folded(e.subject or "") not in tested and e.split != "test"
        ]
        usable, labels = with_wanted_masks(usable, recipe), sorted({e.label for e in usable})
        parts = with_validation(usable, recipe.validation, recipe.seed, card.window_s)
        clips = frame_clips(parts[0] + parts[1], recipe, draft)
        training, validation = (WindowDataset(part, labels, clips, recipe) for part in parts)
        card.results.precisions = quantize(network, card, training, validation, draft)
    return card
