"""Splitting examples so that no subject and no recording is on both sides."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rich.table import Table
from rich.text import Text

from polaract.errors import SettingError
from polaract.recognizers.bundle import Card
from polaract_exporter.data.examples import Example


@dataclass(frozen=True)
class Split:
    training: list[Example]
    validation: list[Example]
    test: list[Example]

    @property
    def labels(self) -> list[str]:
        return sorted({example.label for example in self.training})

    def parts(self) -> dict[str, list[Example]]:
        return {"training": self.training, "validation": self.validation, "test": self.test}

    def subjects(self) -> dict[str, list[str]]:
        parts = self.parts().items()
        return {part: sorted({e.subject for e in group if e.subject}) for part, group in parts}

    def table(self) -> Table:
        """Clips by class, and by subject where there are few enough to show."""
        table = Table("label", *self.parts(), "subjects", box=None)
        everything = [*self.training, *self.validation, *self.test]
        for label in sorted({example.label for example in everything}):
            counts = [sum(e.label == label for e in part) for part in self.parts().values()]
            people = Counter(e.subject for e in everything if e.label == label and e.subject)
            shown = ", ".join(f"{name} {count}" for name, count in sorted(people.items()))
            table.add_row(Text(label), *map(str, counts), Text(shown))
        return table


def seen_subjects(card: Card) -> set[str]:
    parts = card.training.get("subjects", {})
    return {subject for part, names in parts.items() if part != "test" for subject in names}


def of_subjects(examples: list[Example], subjects: Sequence[str]) -> list[Example]:
    known = {example.subject.casefold() for example in examples if example.subject}
    wanted = {subject.casefold() for subject in subjects}
    if unknown := sorted(wanted - known):
        raise SettingError(
            f"no clip has the subject {unknown[0]}; "
            + (f"the subjects are {', '.join(sorted(known))}" if known else "a manifest names them")
        )
    return [e for e in examples if e.subject and e.subject.casefold() in wanted]


def split(
    examples: list[Example],
    test_subjects: Sequence[str],
    validation: Sequence[str] | float,
    seed: int,
) -> Split:
    """`validation` names subjects, or gives the share of the other clips to draw for it."""
    groups = groups_of(examples)
    test = _whole_groups(groups, of_subjects(examples, test_subjects))
    rest = [example for example in examples if example not in test]
    if isinstance(validation, float | int):
        held = draw([g for g in groups if g[0] not in test], validation * len(rest), seed)
    else:
        held = _whole_groups(groups, of_subjects(rest, validation))
    result = Split(
        [example for example in rest if example not in held],
        [example for example in examples if example in held],
        [example for example in examples if example in test],
    )
    if missing := sorted({example.label for example in examples} - set(result.labels)):
        raise SettingError(f"only held-out subjects have clips of {', '.join(missing)}")
    if len(result.labels) < 2:
        raise SettingError(f"training needs two labels or more, and has only {result.labels[0]}")
    return result


def groups_of(examples: list[Example]) -> list[list[Example]]:
    """Examples that share a subject or a file, also by way of others, stay together."""
    leaders: dict[str | Path, str | Path] = {}

    def leader(key: str | Path) -> str | Path:
        while leaders.get(key, key) != key:
            key = leaders[key]
        return key

    for example in examples:
        if example.subject:
            leaders[leader(example.clip.path)] = leader(example.subject)
    groups = defaultdict(list)
    for example in examples:
        groups[leader(example.clip.path)].append(example)
    return list(groups.values())


def _whole_groups(groups: list[list[Example]], chosen: list[Example]) -> set[Example]:
    wanted = set(chosen)
    for group in groups:
        if wanted.intersection(group) and (others := [e for e in group if e not in wanted]):
            raise SettingError(
                f"{others[0].name} shares a recording with a held-out subject; hold out both"
            )
    return wanted


def draw(groups: list[list[Example]], wanted: float, seed: int) -> set[Example]:
    """Whole groups, with some clips of each label if it still keeps two thirds of them."""
    totals = Counter(example.label for group in groups for example in group)
    held: list[Example] = []
    for index in np.random.default_rng(seed).permutation(len(groups)):
        trial = held + groups[index]
        counts = Counter(example.label for example in trial)
        nearer = not held or abs(len(trial) - wanted) < abs(len(held) - wanted)
        useful = nearer or len(counts) > len({example.label for example in held})
        if wanted and useful and all(3 * counts[label] <= totals[label] for label in counts):
            held = trial
    return set(held)
