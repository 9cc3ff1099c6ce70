"""Training any recipe, from labelled clips to a bundle with its scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from polaract.errors import SettingError
from polaract.polarization.layouts import Layout
from polaract.recognizers.bundle import Card
from polaract_exporter.bundling import check_destination, drafted, write_card
from polaract_exporter.data.examples import read_examples
from polaract_exporter.data.split import split
from polaract_exporter.evaluation import evaluate
from polaract_exporter.progress import console
from polaract_exporter.recipe import StpNetRecipe
from polaract_exporter.stpnet.training import train_stpnet


@dataclass(frozen=True)
class Data:
    """A folder or manifest, with what the user says of it."""

    path: Path
    layout: Layout | None = None
    fps: float | None = None
    test_subjects: Sequence[str] = ()
    validation_subjects: Sequence[str] = ()


def train(recipe: StpNetRecipe, data: Data, out: Path, start: Path | None = None) -> Card:
    check_destination(out)
    examples = read_examples(data.path, data.layout, data.fps, recipe.cell)
    if recipe.mask != "supplied":
        examples = [replace(e, clip=replace(e.clip, mask=None)) for e in examples]
    elif unmasked := [example for example in examples if not example.clip.mask]:
        raise SettingError(f"{unmasked[0].name} has no mask; name it in a manifest's `mask` column")
    validation = data.validation_subjects or recipe.validation
    parts = split(examples, data.test_subjects, validation, recipe.seed)
    console.print(parts.table())
    if not parts.validation:
        console.print("No clips are left for validation, so the scores will be uncalibrated")

    with drafted(out) as draft:
        card = train_stpnet(recipe, parts, draft, start)
        card.training["clips"] = {name: len(part) for name, part in parts.parts().items()}
        card.training["subjects"] = parts.subjects()
        write_card(draft, card)
        if parts.test:
            card.results["test"] = evaluate(draft, parts.test).summary()
            write_card(draft, card)
    return card
