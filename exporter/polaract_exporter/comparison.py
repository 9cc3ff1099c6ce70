"""Training a list of recipes over several seeds, and tabling their test scores."""

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product
from multiprocessing.pool import ThreadPool
from pathlib import Path
from statistics import fmean, mean, stdev

from polaract.errors import SettingError
from polaract.evaluation.clip_measures import TITLES
from polaract.progress import console
from polaract.recognizers.bundle import CARD, Card, read_card
from polaract.recognizers.bundle_writing import write_card
from polaract.settings import Settings, read_yaml
from polaract.training.cache import fingerprint
from polaract_exporter.recipe import RECIPES, AnyRecipe, built_in, load_recipe
from polaract_exporter.training import Data, train

LISTS = RECIPES / "lists"


class ListedRecipe(Settings):
    name: str
    recipe: str
    set: list[str] = []


class RecipeList(Settings):
    rows: list[ListedRecipe]


@dataclass(frozen=True)
class TableRow:
    name: str
    recipes: list[AnyRecipe]  # One for each seed.


def built_in_lists() -> list[str]:
    return sorted(path.stem for path in LISTS.glob("*.yaml"))


def read_rows(names: Sequence[str], settings: Sequence[str], seeds: int) -> list[TableRow]:
    """Each name is a list or a single recipe, built in or a file. `settings` apply to all rows."""
    rows = []
    for name in names:
        path = LISTS / f"{name}.yaml" if name in built_in_lists() else Path(name)
        entries, folder = [ListedRecipe(name=path.stem, recipe=name)], Path()
        if name not in built_in() and path.is_file() and "rows" in (values := read_yaml(path)):
            entries, folder = RecipeList.checked(values, path).rows, path.parent
        for entry in entries:
            source = entry.recipe if entry.recipe in built_in() else str(folder / entry.recipe)
            recipe = load_recipe(source, [*entry.set, *settings])
            seeded = [recipe.model_copy(update={"seed": recipe.seed + n}) for n in range(seeds)]
            rows.append(TableRow(entry.name, seeded))
    return rows


def compare(rows: list[TableRow], folds: list[Data], out: Path, cluster: str | None = None) -> str:
    """The table, in Markdown. Runs that `out` holds from the same recipe and data are kept.

    The folds are the same data with other test subjects.
    """
    if not all(data.test_subjects for data in folds):
        raise SettingError("compare scores each model on --test-subjects; name some")
    examples = folds[0].examples()
    data_key = [*map(fingerprint, dict.fromkeys(e.clip for e in examples)), *examples]
    trainer: Callable[[AnyRecipe, Data, Path], Card] = train
    if cluster:
        from polaract_exporter.distributed import spread

        trainer = spread(cluster)

    def run(job: tuple[int, TableRow, AnyRecipe, int]) -> Card:
        number, row, recipe, fold = job
        slug, data = re.sub(r"\W+", "-", row.name).strip("-"), folds[fold]
        suffix = f"-fold{fold + 1}" * (len(folds) > 1)
        bundle = out / f"{number:02}-{slug}-seed{recipe.seed}{suffix}"
        key = hashlib.sha256(repr((recipe, data, data_key)).encode()).hexdigest()[:16]
        if not (bundle / CARD).exists() or (card := read_card(bundle)).training.run != key:
            console.print(f"{row.name}, seed {recipe.seed}, fold {fold + 1} of {len(folds)}")
            card = trainer(recipe, data, bundle)
            card.training.run = key
            write_card(bundle, card)
        return card

    jobs = [
        (number, row, recipe, fold)
        for number, row in enumerate(rows, 1)
        for recipe, fold in product(row.recipes, range(len(folds)))
    ]
    header = ["", "parameters", *TITLES.values()]
    lines = [f"| {' | '.join(header)} |", f"|{' --- |' * len(header)}"]
    cards: Iterator[Card] = map(run, jobs)
    if cluster:  # If one fails, the others still end and are kept.
        with ThreadPool(len(jobs)) as pool:
            cards = iter(pool.map(run, jobs, chunksize=1))
    for row in rows:
        lines.append(_line(row.name, [list(islice(cards, len(folds))) for _ in row.recipes]))
        (out / "table.md").write_text("\n".join(lines) + "\n", "utf-8")
    return "\n".join(lines)


def _line(name: str, seeds: list[list[Card]]) -> str:
    scores = [_spread([_over_folds(cards, key) for cards in seeds]) for key in TITLES]
    parameters = f"{seeds[0][0].training.parameters / 1e6:.2f} M"
    escaped = re.sub(r"([|<*`\[])", r"\\\1", name)
    return f"| {' | '.join([escaped, parameters, *scores])} |"


def _over_folds(cards: list[Card], measure: str) -> float:
    """A fold counts by its number of test clips."""
    tests = [card.results.test for card in cards if card.results.test]
    return fmean([getattr(test, measure) for test in tests], [test.clips for test in tests])


def _spread(values: list[float]) -> str:
    return f"{mean(values):.3f}" + (f" ± {stdev(values):.3f}" if len(values) > 1 else "")
