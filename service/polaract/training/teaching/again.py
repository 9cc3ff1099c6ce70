"""Teaching again: the new examples are added to those that the model was taught from before."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from polaract.errors import PolaractError, SettingError, in_words
from polaract.files import checksum
from polaract.labels.datasets import read_examples
from polaract.labels.examples import Example
from polaract.labels.manifest import folded
from polaract.recognizers.bundle import Card
from polaract.recognizers.history import DataSet
from polaract.schemas import RESERVED_LABELS

_START_OVER = "say start_over=true for a model of the new data alone"


def examples_in(data: DataSet) -> list[Example]:
    return read_examples(data.path, zones=data.zones, options=data.options)


@dataclass(frozen=True)
class Lessons:
    examples: list[Example]
    data_sets: list[DataSet | None]  # None stands for examples that were given in memory.

    @classmethod
    def of(cls, data: DataSet | Sequence[Example]) -> "Lessons":
        if not isinstance(data, DataSet):
            return cls(list(data), [None])
        return cls(examples_in(data), [data.model_copy(update={"path": data.path.resolve()})])

    def with_those_of(self, name: str, earlier: Card, drop_labels: bool) -> "Lessons":
        """Adds the earlier model's data as it is now. It raises rather than lose any of that."""
        listed = earlier.training.data_sets
        lessons, own = self, [each.path for each in self.data_sets if each]
        for data_set in filter(None, listed):
            if data_set.path not in own:
                lessons = lessons._with(name, data_set)
        counts = Counter(folded(e.label) for e in lessons.examples if e.kind != "between")
        actions = [label for label in earlier.labels if label not in RESERVED_LABELS]
        if None in listed:
            # Only their number can show that its examples are among these.
            taught = earlier.training.examples
            if not taught or any(counts[folded(label)] < n for label, n in taught.items()):
                raise SettingError(
                    f"{name} knows {', '.join(actions)}, but not where its examples are, and this "
                    f"data may lack some. Teach it from all of them, or {_START_OVER}",
                    needs=["start_over"],
                )
        if (lost := [x for x in actions if not counts[folded(x)]]) and not drop_labels:
            raise SettingError(
                f"{name} knows {', '.join(lost)}, of which no example is left. Add some, or say "
                "drop_labels=true for a model without them",
                needs=["drop_labels"],
            )
        return lessons

    def _with(self, name: str, data_set: DataSet) -> "Lessons":
        """A recording that is here already, under any name, keeps the labels that it has here."""
        try:
            found = examples_in(data_set)
        except (PolaractError, OSError) as error:
            raise SettingError(
                f"{name} was taught from {data_set.path}, which can't be read now. Put it back, "
                f"or {_START_OVER}. The cause: {in_words(error)}",
                needs=["start_over"],
            ) from error
        known = set(map(_footage, self.examples))
        if not (new := [example for example in found if _footage(example) not in known]):
            return self
        spellings = {folded(example.label): example.label for example in new}
        own = [replace(e, label=spellings.get(folded(e.label), e.label)) for e in self.examples]
        return Lessons(own + new, [*self.data_sets, data_set])


def _footage(example: Example) -> tuple[object, ...]:
    path = example.clip.path
    return checksum(path) if path.exists() else path, example.clip.series, example.recording.box
