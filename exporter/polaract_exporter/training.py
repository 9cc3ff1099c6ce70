"""Training any recipe, from labelled examples to a bundle with its event rules and its scores."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from polaract.clips.options import ClipOptions
from polaract.errors import SettingError
from polaract.event_rules import Rule
from polaract.learning import rule_fitting
from polaract.learning.cache import in_use
from polaract.learning.datasets import read_examples
from polaract.learning.evaluation import evaluate, play
from polaract.learning.examples import Example
from polaract.learning.manifest import folded
from polaract.learning.splits import Split, seen_subjects, split
from polaract.pipeline.zones import Box
from polaract.polarization.layouts import SONY_CELL, Cell, Layout
from polaract.progress import console
from polaract.recognizers.bundle import Card, read_card
from polaract.recognizers.bundle_writing import check_destination, drafted, write_card
from polaract.recognizers.loading import load
from polaract.schemas import NO_ACTION, UNKNOWN
from polaract_exporter.recipe import AnyRecipe, StpNetRecipe
from polaract_exporter.stpnet.training import train_stpnet

_FROM_CARD = ("fps", "frames", "size", "cell")
_FROM_RECIPE = ("shrink_to", "flow_scales", "flow_kind", "layers")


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


@in_use()
def train(recipe: AnyRecipe, data: Data, out: Path, start: Path | None = None) -> Card:
    check_destination(out)
    if data.options and data.options.cell:
        recipe = recipe.choosing(cell=data.options.cell)
    earlier = read_card(start) if start else None
    recipe = _inheriting(recipe, earlier) if earlier else recipe
    examples = _with_wanted_masks(data.examples(recipe.cell), recipe)
    if earlier:
        examples = _with_earlier_labels(examples, earlier, recipe)
    validation = data.validation_subjects or recipe.validation
    untested = split(examples, data.test_subjects, 0, recipe.seed).training
    recipe = _with_window_for(untested, recipe)
    parts = split(examples, data.test_subjects, validation, recipe.seed, recipe.frames / recipe.fps)
    console.print(parts.table())
    if NO_ACTION not in parts.labels:
        console.print("Nothing is labelled none, so on a camera this will name an action all day")
    known = seen_subjects(earlier) if earlier else set()
    if leaked := sorted({*map(folded, known)} & {*map(folded, parts.subjects()["test"])}):
        raise SettingError(f"--from: that bundle has seen the test subjects {', '.join(leaked)}")

    once_written = ExitStack()
    with drafted(out) as draft:
        if isinstance(recipe, StpNetRecipe):
            card = train_stpnet(recipe, parts, draft, start, once_written)
        else:
            from polaract_exporter.actar.training import train_actar

            card = train_actar(recipe, parts, draft)
        card = _with_event_rules(card, untested, parts, draft)
        if not parts.validates_events and (doubt := doubt_of(card.results.get("validation"))):
            console.print(doubt)
        card.training["clips"] = {name: len(part) for name, part in parts.parts().items()}
        card.training["subjects"] = parts.subjects() | ({"earlier": sorted(known)} if known else {})
        write_card(draft, card)
    once_written.close()
    if parts.test:
        card.results["test"] = evaluate(out, parts.test).summary()
        write_card(out, card)
    return card


def doubt_of(validation: dict[str, float] | None) -> str | None:
    """Returns a warning if validation was too small or too poor for scores to start events.

    Calibration makes a model about as sure as it was right, with one more answer each way.
    """
    if validation is None:
        return "Too few clips were left for validation, so the scores are uncalibrated"
    clips = validation["clips"]
    right = round(validation["top1"] * clips)
    if (right + 1) / (clips + 2) >= Rule().start_score:
        return None
    return (
        f"Only {right} of {clips} validation clips were right, so the model's scores are low and "
        "will seldom start an event. Record more clips, and check their labels"
    )


def _inheriting(recipe: AnyRecipe, earlier: Card) -> AnyRecipe:
    """The recipe with the earlier bundle's window, size and layers, unless the user set them."""
    if not isinstance(recipe, StpNetRecipe) or earlier.kind != "stpnet":
        raise SettingError("--from takes an STP-Net bundle, and an STP-Net recipe")
    values = {key: getattr(earlier, key) for key in _FROM_CARD}
    if trained := earlier.training.get("recipe"):
        own = StpNetRecipe.checked(trained, "--from")
        values |= {key: getattr(own, key) for key in _FROM_RECIPE}
    return recipe.choosing(**{key: x for key, x in values.items() if key not in recipe.chosen})


def _with_earlier_labels(
    examples: list[Example], earlier: Card, recipe: AnyRecipe
) -> list[Example]:
    """A network forgets a label of which it sees no example, so such data is refused."""
    spellings = {folded(label): label for label in earlier.labels}
    examples = [replace(e, label=spellings.get(folded(e.label), e.label)) for e in examples]
    missing = sorted({*earlier.labels} - {UNKNOWN} - {example.label for example in examples})
    if missing and not (isinstance(recipe, StpNetRecipe) and recipe.drop_labels):
        raise SettingError(
            f"--from: that bundle knows {', '.join(missing)}, of which this data has no example. "
            "Add some, or say --set drop_labels=true for a model without them"
        )
    return examples


def _with_wanted_masks(examples: list[Example], recipe: AnyRecipe) -> list[Example]:
    if not (isinstance(recipe, StpNetRecipe) and recipe.mask == "supplied"):
        clips = (replace(example.clip, mask=None) for example in examples)
        pairs = zip(examples, clips, strict=True)
        return [replace(e, recording=replace(e.recording, clip=clip)) for e, clip in pairs]
    if unmasked := [example for example in examples if not example.clip.mask]:
        raise SettingError(f"{unmasked[0].name} has no mask; name it in a manifest's `mask` column")
    return examples


def _with_window_for(examples: list[Example], recipe: AnyRecipe) -> AnyRecipe:
    """Unless the recipe sets a rate, the window is made about as long as a typical action.

    Where even the recordings' own rate is too low for that, timed actions get fewer frames: a
    window that held several of them could not tell which is the latest.
    """
    is_stpnet = isinstance(recipe, StpNetRecipe)
    if "fps" in recipe.model_fields_set or getattr(recipe, "sampling", "sliding") != "sliding":
        return recipe
    timed = any(example.timed for example in examples)
    if not (is_stpnet or timed):
        return recipe
    # ActAR's tracker needs about its usual rate, and each frame is costly.
    limits = (4.5, 30) if is_stpnet else (recipe.fps, 1.25 * recipe.fps)
    values: dict[str, Any] = {"fps": rule_fitting.choose_fps(examples, recipe.frames, *limits)}
    if timed and "frames" not in recipe.model_fields_set:
        wanted = round(1.25 * rule_fitting.typical_length_s(examples) * values["fps"])
        values["frames"] = min(max(wanted, recipe.fewest_frames), recipe.frames)
    recipe = recipe.choosing(**values)
    console.print(f"To suit the actions, a window is {recipe.frames} frames at {recipe.fps:g} fps")
    return recipe


def _with_event_rules(card: Card, seen: list[Example], parts: Split, bundle: Path) -> Card:
    """Timed validation recordings run through the finished model, and its scores choose them."""
    shortest_s = rule_fitting.shortest_clip_s(seen, card.window_s)
    rules = rule_fitting.rules_for_clips(seen, card.window_s)
    card = card.model_copy(update={"events": rules, "shortest_clip_s": shortest_s})
    if not parts.validates_events:
        return card
    write_card(bundle, card)
    timelines = [playback.timeline for playback in play(load(bundle), parts.validation)]
    rules = rule_fitting.fit_rules(card.labels, timelines, card.window_s)
    return card.model_copy(update={"events": rules})
