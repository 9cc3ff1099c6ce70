"""A procedure: the steps of a job, as a user writes them."""

import difflib
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self, TypeAlias

from pydantic import BeforeValidator, Field, model_validator

from polaract.errors import SettingError
from polaract.schemas import RESERVED_LABELS
from polaract.settings import Positive, Settings, read_yaml

MOST_STEPS = 100  # With each repetition counted.

ProcedureLike: TypeAlias = "Procedure | Mapping[str, Any] | str | os.PathLike[str]"

_BY_LABEL = BeforeValidator(lambda given: {"label": given} if isinstance(given, str) else given)


class Step(Settings):
    """Either one `label`, or steps that may come in `any_order`."""

    label: str | None = None
    any_order: list[Annotated["Step", _BY_LABEL]] = []
    min_s: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0
    max_s: Positive | None = None
    times: Annotated[int, Field(ge=1, le=MOST_STEPS)] = 1
    optional: bool = False

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        keys = self.model_dump(exclude_defaults=True)
        if self.any_order and (len(keys) > 1 or any(x.any_order for x in self.any_order)):
            raise ValueError("any_order takes a list of plain steps, and no other key beside it")
        if not (self.any_order or self.label):
            raise ValueError("a step needs a label")
        if self.max_s and self.max_s < self.min_s:
            raise ValueError("max_s must not be below min_s")
        return self


class Slot(NamedTuple):
    """One time that a step is to be done. Slots of one `place` may be filled in any order."""

    label: str
    place: int
    step: Step


def coming(ahead: Sequence[Slot]) -> list[str]:
    """Which of the slots that lie ahead may be done next."""
    until = min((slot.place for slot in ahead if not slot.step.optional), default=math.inf)
    return list(dict.fromkeys(slot.label for slot in ahead if slot.place <= until))


def _briefly(step: dict[str, Any]) -> Any:
    if "any_order" in step:
        return {"any_order": list(map(_briefly, step["any_order"]))}
    return step if len(step) > 1 else step["label"]


class Procedure(Settings):
    steps: list[Annotated[Step, _BY_LABEL]] = Field(min_length=1)
    timeout_s: Positive = Field(default=60, description="So long without a step abandons a cycle")
    idle_s: Positive = Field(default=300, description="So long without a step is told as idle")

    @model_validator(mode="after")
    def _has_a_fit_size(self) -> Self:
        if sum(step.times for _, step in self._placed()) > MOST_STEPS:
            raise ValueError(f"a procedure has at most {MOST_STEPS} steps")
        if all(step.optional for _, step in self._placed()):
            raise ValueError("a procedure needs a step that isn't optional")
        return self

    @classmethod
    def of(cls, given: ProcedureLike) -> "Procedure":
        """Takes a file, or what one holds."""
        if isinstance(given, str | os.PathLike):
            return cls.checked(read_yaml(Path(given)), Path(given))
        return cls.checked(given, "procedure")

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(str(step.label) for _, step in self._placed()))

    def written(self) -> dict[str, Any]:
        """As a user would write it."""
        values = self.model_dump(exclude_defaults=True)
        return values | {"steps": list(map(_briefly, values["steps"]))}

    def slots(self, labels: Iterable[str]) -> list[Slot]:
        """In a model's spelling of the labels. It refuses one that the model lacks."""
        known = {label.casefold(): label for label in labels if label not in RESERVED_LABELS}
        slots = []
        for place, step in self._placed():
            if (name := str(step.label).casefold()) not in known:
                near = [known[x] for x in difflib.get_close_matches(name, known, n=1)]
                hint = f"did you mean {near[0]}?" if near else f"it has {', '.join(known.values())}"
                raise SettingError(f"the model lacks the step {step.label} ({hint})")
            slots += [Slot(known[name], place, step)] * step.times
        return slots

    def _placed(self) -> Iterator[tuple[int, Step]]:
        for place, step in enumerate(self.steps):
            yield from ((place, each) for each in step.any_order or [step])
