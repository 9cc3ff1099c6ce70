"""What teaching found, in plain words: the score to expect, the doubts, and what to record next."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from polaract.learning.examples import Example
from polaract.schemas import NO_ACTION, RESERVED_LABELS, UNKNOWN

ENOUGH_EXAMPLES = 5

_MOST_DOUBTFUL, _MOST_NAMED = 10, 3
_KIND_NAMES = {"stokes_flow": "motion in the Stokes planes", "dop": "DoP", "aop": "AoP"}


class Judged(NamedTuple):
    """An example, with the scores of a model that wasn't taught it."""

    example: Example
    scores: dict[str, float]

    @property
    def answer(self) -> str:
        return max(self.scores, key=self.scores.__getitem__)

    @property
    def right(self) -> bool:
        return self.answer == self.example.label


@dataclass(frozen=True)
class NetworkFindings:
    name: str
    alone: bool  # Or joined with the motion descriptors.
    without: list[Judged]  # By the descriptors alone.
    seen: list[str]  # The taught subjects on which it was trained.
    too_slow: bool  # Whether its rate is well below the one that teaching would have chosen.


@dataclass(frozen=True)
class Findings:
    taught: list[Example]
    judged: list[Judged]
    by_intensity: list[Judged] | None  # The same without polarization, if that could be read.
    polarization: list[str]  # The kinds that the model reads.
    events: dict[str, Any] | None
    partly_polarized: bool = False
    network: NetworkFindings | None = None

    def figures(self) -> dict[str, Any]:
        figures: dict[str, Any] = {"events": self.events} if self.events else {}
        if rows := _rows(self.judged):
            figures |= {"clips": len(rows), "top1": _accuracy(rows)}
            if self.by_intensity:
                figures["top1_of_intensity"] = _accuracy(self.by_intensity)
            if self.network:
                figures["top1_without_network"] = _accuracy(self.network.without)
        return figures


def report(findings: Findings) -> dict[str, Any]:
    """`sentences` to show in order, and the examples that look mislabelled, surest first."""
    doubtful = _doubtful(findings.judged)
    sentences = [
        *_expectation(findings),
        *_confusions(findings.judged),
        *_network(findings),
        *_polarization(findings),
        *_advice(findings),
    ]
    if doubtful:
        looks = "example looks" if len(doubtful) == 1 else "examples look"
        sentences.append(f"{len(doubtful)} {looks} mislabelled.")
    return {"sentences": sentences, "doubtful": doubtful}


def sentence_on_test(figures: dict[str, Any]) -> str:
    text = f"On the {figures['clips']} test examples, {figures['top1']:.0%} were named right"
    return text + (f", and event F1 was {_f1(figures['events'])}." if "events" in figures else ".")


def _rows(judged: list[Judged]) -> list[Judged]:
    return [each for each in judged if each.example.kind != "between"]


def _accuracy(judged: list[Judged]) -> float:
    return sum(each.right for each in _rows(judged)) / max(len(_rows(judged)), 1)


def _f1(events: dict[str, Any]) -> str:
    return f"{events['overlaps']['0.5']['f1']:.2f} at an overlap of 0.5"


def _listed(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def _expectation(findings: Findings) -> Iterator[str]:
    if len(rows := _rows(findings.judged)) < ENOUGH_EXAMPLES:
        yield "There are too few examples to hold enough out, so there is no score to expect."
        return
    subjects = {example.subject for example in findings.taught}
    what = "new people or scenes" if len(subjects - {None}) > 1 else "more footage like this"
    right = sum(each.right for each in rows)
    yield (
        f"Expect about {right / len(rows):.0%} of actions to be named right on {what}. "
        f"Of {len(rows)} held-out examples, {right} were."
    )
    taught = {example.label for example in findings.taught if example.kind != "between"}
    if untested := sorted(taught - {each.example.label for each in rows}):
        yield f"That leaves out {_listed(untested)}, of which no example could be held out."
    if events := findings.events:
        yield (
            f"In held-out time, events had an F1 of {_f1(events)}. "
            f"They are announced about {events['delay_s']:.1f} s after their start."
        )


def _confusions(judged: list[Judged]) -> Iterator[str]:
    totals = Counter(each.example.label for each in _rows(judged))
    pairs = Counter((x.example.label, x.answer) for x in _rows(judged) if not x.right)
    for (label, answer), count in pairs.most_common(_MOST_NAMED):
        how = "not recognised" if answer == UNKNOWN else f"taken for {answer}"
        yield f"{label} was {how} in {count} of {totals[label]} examples."


def _network(findings: Findings) -> Iterator[str]:
    if not (network := findings.network):
        return
    how = "alone" if network.alone else "and the motion descriptors"
    yield f"The model reads the features of {network.name} {how}."
    if len(_rows(findings.judged)) < ENOUGH_EXAMPLES:
        return
    yield f"At its frame rate, the descriptors alone named {_accuracy(network.without):.0%} right."
    if _accuracy(network.without) >= _accuracy(findings.judged):
        yield f"{network.name} showed no gain, so teach without it: that model is cheaper too."
    elif network.too_slow:
        yield f"{network.name} has a low frame rate for these actions: also try without it."
    if seen := network.seen:
        more = [f"{len(seen) - _MOST_NAMED} more"] if len(seen) > _MOST_NAMED else []
        names = _listed(seen[:_MOST_NAMED] + more)
        yield f"{network.name} was trained on {names}, so expect less on new subjects."


def _polarization(findings: Findings) -> Iterator[str]:
    if findings.polarization and findings.by_intensity is not None:
        names = _listed(_KIND_NAMES[kind] for kind in findings.polarization)
        yield (
            f"The model reads {names}. With polarization {_accuracy(findings.judged):.0%} were "
            f"named right, and from intensity alone {_accuracy(findings.by_intensity):.0%}."
        )
    elif findings.by_intensity is not None:
        yield "Polarization showed no gain, so the model reads intensity alone."
    elif findings.partly_polarized:
        yield "The model reads intensity alone, since some files are plain or lossy video."


def _advice(findings: Findings) -> Iterator[str]:
    counts = Counter(e.label for e in findings.taught if e.label not in RESERVED_LABELS)
    if few := [f"{x} ({n})" for x, n in sorted(counts.items()) if n < ENOUGH_EXAMPLES]:
        yield f"Too few examples of {_listed(few)}: record at least {ENOUGH_EXAMPLES} of each."
    rows = _rows(findings.judged)
    totals = Counter(each.example.label for each in rows)
    if unjudged := [x for x in sorted(counts) if not totals[x] and counts[x] > 1]:
        yield (
            f"{_listed(unjudged)} couldn't be validated: "
            "record more with another person, or in another file."
        )
    wrong = Counter(each.example.label for each in rows if not each.right)
    weak = [x for x, _ in wrong.most_common() if wrong[x] >= 0.15 * totals[x]][:_MOST_NAMED]
    if weak:
        yield f"Next, record more of {_listed(weak)}, with other people or in other light."
    if not any(example.label == NO_ACTION for example in findings.taught):
        yield f"Against false events, add what else happens in the scene, labelled {NO_ACTION}."


def _doubtful(judged: list[Judged]) -> list[dict[str, Any]]:
    """Examples that a model without them clearly takes for another label.

    Where most of a label's examples are missed, the fault is the model's, and none is named.
    """
    balance = Counter[str]()
    for each in judged:
        balance[each.example.label] += 1 if each.right else -1
    doubts = [
        each
        for each in judged
        if each.answer != UNKNOWN and not each.right and balance[each.example.label] > 0
        if each.scores[each.answer] > max(0.6, 4 * each.scores[each.example.label])
    ]
    doubts.sort(key=lambda each: each.scores[each.example.label] - each.scores[each.answer])
    return [
        {
            "path": str(each.example.clip.path),
            "zone": each.example.recording.zone,
            "start_s": round(each.example.start_s, 3),
            "end_s": round(each.example.end_s, 3),
            "given": each.example.label,
            "suggested": each.answer,
            "score": round(each.scores[each.answer], 3),
        }
        for each in doubts[:_MOST_DOUBTFUL]
    ]
