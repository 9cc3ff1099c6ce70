"""Making a trained bundle's graphs anew from its weights."""

import shutil
from pathlib import Path

from polaract.errors import SettingError
from polaract.learning.cache import in_use
from polaract.learning.examples import Example
from polaract.learning.manifest import folded
from polaract.learning.splits import with_validation
from polaract.recognizers.bundle import Card
from polaract.recognizers.stpnet import STEP_GRAPHS
from polaract_exporter.stpnet.dataset import WindowDataset
from polaract_exporter.stpnet.export import export, load_network
from polaract_exporter.stpnet.fitting import add_unknown
from polaract_exporter.stpnet.frame_cache import frame_caches
from polaract_exporter.stpnet.network import Network
from polaract_exporter.stpnet.quantization import quantize


@in_use()
def renew(bundle: Path, examples: list[Example], draft: Path, keep: float | None = None) -> Card:
    """With `keep`, these examples also show it anew what is `unknown`."""
    network, card = load_network(bundle)
    for part in (name for name in card.parts if name.endswith(".onnx")):
        shutil.copyfile(bundle / part, draft / part)
    labels = card.labels[: network.output.out_features]
    if keep is not None:
        if (given := {example.label for example in examples}) != set(labels):
            raise SettingError(
                f"--keep needs examples of just the model's labels, {', '.join(labels)}; "
                f"these have {', '.join(sorted(given))}"
            )
        network.recipe = network.recipe.choosing(keep=keep)
        parts = _datasets(network, card, examples, labels, draft)
        recipe = card.training["recipe"] | {"keep": keep}
        update = {"labels": add_unknown(network, labels, *parts)}
        card = card.model_copy(update=update | {"training": card.training | {"recipe": recipe}})
    results = {key: value for key, value in card.results.items() if key not in STEP_GRAPHS}
    results["export_difference"] = export(network, card, examples, draft)
    if card.streams:
        parts = _datasets(network, card, examples, sorted({e.label for e in examples}), draft)
        results |= quantize(network, card, *parts, draft)
    return card.model_copy(update={"results": results})


def _datasets(
    network: Network, card: Card, examples: list[Example], labels: list[str], bundle: Path
) -> tuple[WindowDataset, WindowDataset]:
    """For training and for validation. Test subjects decide nothing, not even the precision."""
    tested, recipe = set(map(folded, card.training["subjects"]["test"])), network.recipe
    usable = [e for e in examples if folded(e.subject or "") not in tested and e.split != "test"]
    caches = frame_caches(usable, recipe, bundle)
    training, validation = (
        WindowDataset(part, labels, caches, recipe, examples)
        for part in with_validation(usable, recipe.validation, recipe.seed, card.window_s)
    )
    return training, validation
