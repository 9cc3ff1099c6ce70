"""Training any recipe, from labelled examples to a bundle with its event rules and its scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from polaract.clips.options import ClipOptions
from polaract.errors import SettingError
from polaract.event_rules import Rule
from polaract.labels.datasets import read_examples
from polaract.labels.examples import Example
from polaract.labels.manifest import folded
from polaract.polarization.boxes import Box
from polaract.polarization.layouts import SONY_CELL, Cell, Layout
from polaract.progress import console
from polaract.recognizers.bundle import Card, read_card
from polaract.recognizers.bundle_writing import check_destination
from polaract.recognizers.history import Figures
from polaract.schemas import NO_ACTION, UNKNOWN
from polaract.training.driver import Holdout, learn
from polaract_exporter.recipe import AnyRecipe, StpNetRecipe
from polaract_exporter.stpnet.export import stored_recipe
from polaract_exporter.stpnet.frame_cache import with_wanted_masks
from polaract_exporter.stpnet.training import StpNetLearner

_FROM_CARD = ("fps", "frames", "size", "cell")
_FROM_RECIPE = ("shrink_to", "flow_scales", "layers")


@dataclass(frozen=True)
class Data:
    """A folder or a file of labels, with what the user says of it."""

    path: Path
    layout: Layout | None = None
    fps: float | None = None
    test_subjects: Sequence[str] = ()
    validation_subjects: Sequence[str] = ()
    zones: Mapping[str, Box] = field(default_factory=dict)
    options: ClipOptions | None = None

    def examples(self, cell: Cell = SONY_CELL) -> list[Example]:
        return read_examples(self.path, self.layout, self.fps, cell, self.zones, self.options)


def train(recipe: AnyRecipe, data: Data, out: Path, start: Path | None = None) -> Card:
    check_destination(out)
    if data.options and data.options.cell:
        recipe = recipe.choosing(cell=data.options.cell)
    recipe = _inheriting(recipe, start) if start else recipe
    examples = with_wanted_masks(data.examples(recipe.cell), recipe)
    if not any(example.label == NO_ACTION for example in examples):
        console.print("Nothing is labelled none, so on a camera this will name an action all day")
    holdout = Holdout(
        data.test_subjects, data.validation_subjects or recipe.validation, recipe.seed
    )
    if isinstance(recipe, StpNetRecipe):
        examples = _with_earlier_labels(examples, read_card(start), recipe) if start else examples
        card = learn(learner := StpNetLearner(recipe, start), examples, out, holdout, start)
        learner.checkpoint.discard()  # Only now, so that a late failure loses no training.
    else:
        from polaract_exporter.actar.training import ActarLearner

        card = learn(ActarLearner(recipe), examples, out, holdout)
    if doubt := doubt_of(card.results.validation or Figures()):
        console.print(doubt)
    return card


def doubt_of(validation: Figures) -> str | None:
    """Returns a warning if validation was too small or too poor for scores to start events.

    Calibration makes a model about as sure as it was right, with one more answer each way.
    """
    if validation.events:
        return None
    if validation.top1 is None:
        return "Too few clips were left for validation, so the scores are uncalibrated"
    right = round(validation.top1 * (clips := validation.clips))
    if (right + 1) / (clips + 2) >= Rule().start_score:
        return None
    return (
        f"Only {right} of {clips} validation clips were right, so the model's scores are low and "
        "will seldom start an event. Record more clips, and check their labels"
    )


def _inheriting(recipe: AnyRecipe, start: Path) -> AnyRecipe:
    """The recipe with the earlier bundle's window, size and layers, unless the user set them."""
    if not isinstance(recipe, StpNetRecipe):
        raise SettingError("--from takes an STP-Net bundle, and an STP-Net recipe")
    card, own = read_card(start), stored_recipe(start)
    values = {x: getattr(card, x) for x in _FROM_CARD} | {x: getattr(own, x) for x in _FROM_RECIPE}
    return recipe.choosing(**{key: x for key, x in values.items() if key not in recipe.chosen})


def _with_earlier_labels(
    examples: list[Example], earlier: Card, recipe: StpNetRecipe
) -> list[Example]:
    """A network forgets a label of which it sees no example, so such data is refused."""
    spellings = {folded(label): label for label in earlier.labels}
    examples = [replace(e, label=spellings.get(folded(e.label), e.label)) for e in examples]
    missing = sorted({*earlier.labels} - {UNKNOWN} - {example.label for example in examples})
    if missing and not recipe.drop_labels:
        raise SettingError(
            f"--from: that bundle knows {', '.join(missing)}, of which this data has no example. "
            "Add some, or say --set drop_labels=true for a model without them"
        )
    return examples
