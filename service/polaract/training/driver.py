"""From labelled examples to a bundle, for every kind of model: split, fit, calibrate and test."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias

from polaract.cache import in_use
from polaract.errors import SettingError
from polaract.evaluation.event_measures import event_measures
from polaract.evaluation.timeline import Timeline
from polaract.event_rules import resolve
from polaract.labels.examples import Example
from polaract.labels.manifest import folded
from polaract.labels.splits import Split, split
from polaract.recognizers.bundle import Card, read_card
from polaract.recognizers.bundle_writing import drafted, write_card
from polaract.recognizers.history import Figures
from polaract.recognizers.loading import load
from polaract.training.rules import fit_rules

Progress: TypeAlias = Callable[[str, float], None]
"""Takes what is being done, and the share of all the work that is behind."""

_EVENT_FIGURES = ("true", "found", "overlaps", "false_per_hour", "start_error_s", "end_error_s")


class Fitted(NamedTuple):
    card: Card  # With event rules that hold unless better ones are found.
    timelines: list[Timeline] | None = None  # Held-out scores, if the learner has any at hand.
    delay_s: float = 0  # By which the model has learnt to answer late.
    least_wait_s: float = 0  # Before an event is announced.


class Learner(Protocol):
    """All that differs between the kinds of model."""

    def plan(self, examples: list[Example], bundle: Path) -> float:
        """Chooses a window that suits the examples, and returns how far back it sees."""

    def fit(self, parts: Split, bundle: Path) -> Fitted:
        """Writes the model's graphs. It never looks at the test part."""


@dataclass(frozen=True)
class Holdout:
    """As `split` takes them."""

    test_subjects: Sequence[str] = ()
    validation: Sequence[str] | float = 0
    seed: int = 0


@in_use()
def learn(
    learner: Learner,
    examples: list[Example],
    out: Path,
    holdout: Holdout,
    basis: Path | None = None,
    progress: Progress = lambda stage, share: None,
) -> Card:
    """Writes the bundle, whole or not at all. `basis` is a bundle on which the model builds."""
    known = read_card(basis).training.seen_subjects if basis else set()
    with drafted(out) as bundle:
        untested = split(examples, holdout.test_subjects, 0, holdout.seed).training
        span_s = learner.plan(untested, bundle)
        parts = split(examples, holdout.test_subjects, holdout.validation, holdout.seed, span_s)
        if basis and (leaked := among(known, parts.subjects()["test"])):
            seen = f"{basis.resolve().name} has seen the test subjects {', '.join(leaked)}"
            raise SettingError(f"{seen}; test on others")

        card, timelines, delay_s, least_wait_s = learner.fit(parts, bundle)
        progress("Choosing the event rules", 0.9)
        if timelines is None and parts.validates_events:
            from polaract.evaluation.scoring import play  # scikit-learn is slow to import.

            write_card(bundle, card)
            timelines = [each.timeline for each in play(load(bundle), parts.validation)]
        if timelines and any(timeline.truth.actions for timeline in timelines):
            rules = fit_rules(timelines, span_s + delay_s, least_wait_s) or card.events
            _measure_events(card := card.model_copy(update={"events": rules}), timelines)

        card.training.subjects = parts.subjects() | ({"earlier": sorted(known)} if known else {})
        card.training.examples = Counter(e.label for e in parts.training if e.kind != "between")
        write_card(bundle, card)
        if parts.test:
            from polaract.evaluation.scoring import evaluate

            progress("Testing", 0.95)
            card.results.test = test = Figures(**evaluate(bundle, parts.test).summary())
            events = f", and event F1 was {_f1(test.events)}" if test.events else ""
            _say(
                card,
                0,
                f"On the {test.clips} test examples, {test.top1:.0%} were named right{events}.",
            )
            write_card(bundle, card)
    progress("Done", 1)
    return card


def among(known: set[str], subjects: Sequence[str]) -> list[str]:
    return [subject for subject in subjects if folded(subject) in map(folded, known)]


def _measure_events(card: Card, timelines: list[Timeline]) -> None:
    rules = resolve(card.labels, card.window_s, card.events)
    events = event_measures([(each.truth, each.events(rules)) for each in timelines])
    card.results.validation = card.results.validation or Figures()
    card.results.validation.events = {key: events[key] for key in (*_EVENT_FIGURES, "delay_s")}
    if (delay_s := events["delay_s"]) is not None:
        when = f"They are announced about {delay_s:.1f} s after their start."
        _say(card, 1, f"In held-out time, events had an F1 of {_f1(events)}. {when}")


def _say(card: Card, place: int, sentence: str) -> None:
    if card.results.report:
        card.results.report.sentences.insert(place, sentence)


def _f1(events: dict[str, Any]) -> str:
    return f"{events['overlaps']['0.5']['f1']:.2f} at an overlap of 0.5"
