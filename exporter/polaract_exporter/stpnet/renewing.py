"""Making a trained bundle's graphs anew from its weights."""

import shutil
from pathlib import Path

from polaract.recognizers.bundle import Card
from polaract.recognizers.stpnet import STEP_GRAPHS
from polaract_exporter.data.examples import Example
from polaract_exporter.data.split import draw, groups_of
from polaract_exporter.stpnet.export import export, load_network
from polaract_exporter.stpnet.footage import footage_of
from polaract_exporter.stpnet.lessons import Lessons
from polaract_exporter.stpnet.tuning import tune


def renew(bundle: Path, examples: list[Example], draft: Path) -> Card:
    network, card = load_network(bundle)
    for part in (name for name in card.parts if name.endswith(".onnx")):
        shutil.copyfile(bundle / part, draft / part)
    results = {key: value for key, value in card.results.items() if key not in STEP_GRAPHS}
    results["export_difference"] = export(network, card, examples, draft)
    if card.streams:
        # Test subjects decide nothing, not even the precision.
        usable = [e for e in examples if e.subject not in card.training["subjects"]["test"]]
        recipe, labels = network.recipe, sorted({example.label for example in usable})
        held = draw(groups_of(usable), recipe.validation * len(usable), recipe.seed)
        footage = footage_of(usable, recipe, draft)
        training, validation = (
            Lessons([e for e in usable if (e in held) is judges], labels, footage, recipe)
            for judges in (False, True)
        )
        results |= tune(network, card, training, validation, draft)
    return card.model_copy(update={"results": results})
