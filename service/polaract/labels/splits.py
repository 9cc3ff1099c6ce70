"""Splits and folds. No moment of a recording is on two sides, and no subject is.

The exception is data of one subject alone, which can only be split by file or by time.
`margin_s` is the time that training keeps clear of held-out time: a model's window.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path

import numpy as np
from rich.table import Table
from rich.text import Text

from polaract.errors import SettingError
from polaract.labels.examples import Example, runs_of
from polaract.schemas import NO_ACTION


@dataclass(frozen=True)
class Split:
    training: list[Example]
    validation: list[Example]
    test: list[Example]

    @property
    def labels(self) -> list[str]:
        return sorted(_labels(self.training))

    @property
    def validates_events(self) -> bool:
        """Whether validation has timed actions, on which event rules can be tried."""
        return any(e.timed and e.label != NO_ACTION for e in self.validation)

    def parts(self) -> dict[str, list[Example]]:
        return {"training": self.training, "validation": self.validation, "test": self.test}

    def subjects(self) -> dict[str, list[str]]:
        return {part: sorted(_subjects(group)) for part, group in self.parts().items()}

    def table(self) -> Table:
        """The number of examples of each label, by part and by subject."""
        table = Table("label", *self.parts(), "subjects", box=None)
        everything = [*self.training, *self.validation, *self.test]
        for label in sorted(_labels(everything)):
            counts = [sum(e.label == label for e in part) for part in self.parts().values()]
            people = Counter(e.subject for e in everything if e.label == label and e.subject)
            shown = ", ".join(f"{name} {count}" for name, count in sorted(people.items()))
            table.add_row(Text(label), *map(str, counts), Text(shown))
        return table


def of_subjects(examples: list[Example], subjects: Sequence[str]) -> list[Example]:
    known = {subject.casefold() for subject in _subjects(examples)}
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
    margin_s: float = 0,
) -> Split:
    """`validation` names subjects, or gives a share to draw if the manifest marks no rows for it.

    With a share of 0, rows that are marked for validation are still held out.
    """
    _check_marked_subjects(examples)
    test = _held_out(examples, test_subjects, "test")
    rest = apart(examples, test, margin_s)
    held = _held_out(rest, () if isinstance(validation, float | int) else validation, "validation")
    training = apart(rest, held, margin_s)
    if not held and isinstance(validation, float | int):
        training, held = with_validation(rest, validation, seed, margin_s)
    if missing := sorted(_labels(e for e in examples if e.kind != "between") - _labels(training)):
        raise SettingError(f"only held-out subjects or rows have clips of {', '.join(missing)}")
    if len(labels := _labels(training)) < 2:
        raise SettingError(f"training needs two labels or more, and has only {min(labels)}")
    return Split(training, held, test)


def folds(examples: list[Example], count: int, margin_s: float = 0) -> list[Split]:
    """Up to `count` splits for cross-validation. All labelled time is held out exactly once.

    They go by subject where there are several, else by file, else by time. A fold's training part
    may lack a label that is rare.
    """
    groups = groups_of(examples)
    if len(_subjects(examples)) > 1:
        held = _dealt(groups if len(groups) > 1 else _by_subject(examples), count)
    else:
        held = _dealt(groups, count)
        places = Counter(label for part in held for label in _labels(part))
        if min(places.values(), default=0) < 2:
            held = _by_time(examples, count)
    parts = (Split(apart(examples, part, margin_s), part, []) for part in held)
    return [part for part in parts if part.training and part.validation]


def apart(examples: list[Example], held: list[Example], margin_s: float) -> list[Example]:
    """What is left of the examples outside the held-out time and its margin, in any zone."""
    taken = defaultdict(list)
    for each in sorted(held, key=lambda e: e.start_s):
        taken[each.clip.path].append((each.start_s - margin_s, each.end_s + margin_s))
    reached_s = {path: list(accumulate((end for _, end in x), max)) for path, x in taken.items()}

    def pieces(example: Example) -> Iterator[tuple[float, float]]:
        start_s, path = example.start_s, example.clip.path
        for index in range(bisect_left(reached_s.get(path, []), start_s), len(taken[path])):
            from_s, to_s = taken[path][index]
            if from_s >= example.end_s:
                break
            yield start_s, from_s
            start_s = max(start_s, to_s)
        yield start_s, example.end_s

    left = []
    for example in examples:
        # A scrap of an action would teach the wrong thing.
        least_s = 2 / example.fps if example.label == NO_ACTION else example.length_s / 2
        for start_s, end_s in pieces(example):
            if (start_s, end_s) == (example.start_s, example.end_s):
                left.append(example)
            elif end_s - start_s >= least_s and example.kind != "clip":
                left.append(replace(example, start_s=start_s, end_s=end_s, span=None))
    return left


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


def _labels(examples: Iterable[Example]) -> set[str]:
    return {example.label for example in examples}


def _subjects(examples: Iterable[Example]) -> set[str]:
    return {example.subject for example in examples if example.subject}


def _by_subject(examples: list[Example]) -> list[list[Example]]:
    groups = defaultdict(list)
    for example in examples:
        groups[example.subject or example.clip.path].append(example)
    return list(groups.values())


def _check_marked_subjects(examples: list[Example]) -> None:
    groups = [group for group in _by_subject(examples) if group[0].subject]
    for group in groups if len(groups) > 1 else []:
        if len(parts := sorted({example.split or "training" for example in group})) > 1:
            raise SettingError(
                f"the subject {group[0].subject} has rows in {' and in '.join(parts)}; "
                "give each subject one split, or take out the subject column"
            )


def _held_out(examples: list[Example], subjects: Sequence[str], part: str) -> list[Example]:
    chosen = set(of_subjects(examples, subjects))
    files = {example.clip.path for example in chosen}
    for example in examples:
        if example.clip.path in files and example not in chosen and not example.timed:
            raise SettingError(
                f"{example.name} shares a recording with a held-out subject; hold out both"
            )
    return [example for example in examples if example in chosen or example.split == part]


def with_validation(
    examples: list[Example], share: float, seed: int, margin_s: float
) -> tuple[list[Example], list[Example]]:
    """Training and validation: whole subjects or files if they will do, or else spans of time."""
    if not share:
        return examples, []
    choices = [draw(groups_of(examples), share * len(examples), seed)]
    if len(_subjects(examples)) > 1:
        if not choices[0] and any(example.timed for example in examples):
            choices.append(draw(_by_subject(examples), share * len(examples), seed, most=0.6))
    elif any(example.kind != "clip" for example in examples):
        choices += reversed(_by_time(examples, max(round(1 / share), 2)))
    for held in sorted(choices, key=lambda held: -len(_labels(held))):
        if _labels(training := apart(examples, held, margin_s)) == _labels(examples):
            return training, held
    return examples, []


def draw(
    groups: list[list[Example]], wanted: float, seed: int, most: float = 1 / 3
) -> list[Example]:
    """Whole groups of about `wanted` examples, with some of each label, but no more than `most`."""
    totals = Counter(example.label for group in groups for example in group)
    held: list[Example] = []
    counts: Counter[str] = Counter()
    for index in np.random.default_rng(seed).permutation(len(groups)):
        trial = counts + Counter(example.label for example in groups[index])
        nearer = not held or abs(trial.total() - wanted) < abs(len(held) - wanted)
        useful = nearer or len(trial) > len(counts)
        if wanted and useful and all(trial[label] / totals[label] <= most for label in trial):
            held += groups[index]
            counts = trial
    return held


def _dealt(groups: list[list[Example]], count: int) -> list[list[Example]]:
    """The largest group first, each to the fold that has the fewest examples of its labels."""
    parts: list[list[Example]] = [[] for _ in range(count)]
    counts = [Counter[str]() for _ in range(count)]
    for group in sorted(groups, key=len, reverse=True):
        labels = _labels(group)
        fold = min(range(count), key=lambda k: (sum(counts[k][x] for x in labels), len(parts[k])))
        parts[fold] += group
        counts[fold].update(example.label for example in group)
    return parts


def _by_time(examples: list[Example], count: int) -> list[list[Example]]:
    """Consecutive stretches with equal numbers of actions, cut in the middle of the pauses.

    Where one label's actions all lie together, each label is cut into stretches of its own.
    """
    runs = runs_of(examples)
    anchors = [[e for e in run if e.label != NO_ACTION] or run for run in runs]
    ordered = sorted((e for run in anchors for e in run), key=lambda e: (e.clip.path, e.start_s))

    def numbered(some: list[Example]) -> dict[Example, int]:
        return {e: (2 * n + 1) * count // (2 * len(some)) for n, e in enumerate(some)}

    fold_of, totals = numbered(ordered), Counter(example.label for example in ordered)
    shares = Counter((example.label, fold) for example, fold in fold_of.items())
    if any(n > max(totals[label] / 2, 1) for (label, _), n in shares.items()):
        for label in totals:
            fold_of |= numbered([example for example in ordered if example.label == label])

    parts: list[list[Example]] = [[] for _ in range(count)]
    for run, own in zip(runs, anchors, strict=True):
        starts_s = [example.start_s for example in own]
        for example in run:
            if example in fold_of:
                parts[fold_of[example]].append(example)
                continue
            place = bisect_left(starts_s, example.start_s)
            before, after = (fold_of[own[i]] for i in (max(place - 1, 0), min(place, len(own) - 1)))
            if before == after:
                parts[before].append(example)
            else:
                middle_s = (example.start_s + example.end_s) / 2
                parts[before].append(replace(example, end_s=middle_s))
                parts[after].append(replace(example, start_s=middle_s))
    return parts
