"""The service's answers, beside those in `schemas`. Each keeps the fields that it doesn't name."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict


class Answer(BaseModel):
    model_config = ConfigDict(extra="allow")


class ServedModel(Answer):
    """A bundle that the service has loaded, with the rest of its card as further fields."""

    name: str
    kind: str
    labels: list[str]
    frames: int
    fps: float
    inputs: list[str]
    device: str
    precision: str

    def __repr__(self) -> str:
        return f"<ServedModel {self.name} ({self.kind}, {self.device}): {', '.join(self.labels)}>"


class ModelVersion(Answer):
    id: str
    date: datetime
    live: bool
    labels: list[str]


class Mark(Answer):
    """An action in a recording. Its times count from the first frame."""

    label: str
    start_s: float
    end_s: float


class Recording(Answer):
    """A clip has a `label`, and a take has `marks`. Relabelling it gives it another `id`."""

    id: str
    label: str | None
    path: str
    revision: str | None = None
    marks: list[Mark] = []
    seconds: float | None = None
    warning: str | None = None
    problem: str | None = None


class Take(Answer):
    """A recording that runs until it is stopped. `marking` is the action that is going on."""

    id: str
    camera: str
    zone: str | None
    seconds: float
    marks: list[Mark]
    marking: str | None


class TeachingJob(Answer):
    model: str
    state: Literal["running", "done", "failed", "cancelled"]
    stage: str
    progress: float
    error: str | None


class Doubt(Answer):
    """An example that looks mislabelled. `recording` is its id, unless it is gone."""

    recording: str | None
    start_s: float
    end_s: float
    given: str
    suggested: str


class TeachingReport(Answer):
    sentences: list[str]
    examples: dict[str, int]
    doubtful: list[Doubt]

    def __str__(self) -> str:
        return "\n".join(self.sentences)
