"""What the scheduler and the routes ask of a model, whatever its kind."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from polaract.polarization.reduce import Reduced
from polaract.recognizers.bundle import Card


@dataclass(frozen=True)
class Verdict:
    """A probability for each label, and whatever else the model can tell of the window."""

    scores: dict[str, float]
    details: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, labels: list[str], probabilities: NDArray[np.floating]) -> "Verdict":
        return cls(dict(zip(labels, probabilities.tolist(), strict=True)))

    @property
    def label(self) -> str:
        return max(self.scores, key=self.scores.__getitem__)

    def fields(self) -> dict[str, Any]:
        label = self.label
        return {"label": label, "score": self.scores[label], "scores": self.scores, **self.details}


class Stream(Protocol):
    """An unbroken run of frames. After a gap, open another."""

    def update(self, frame: Reduced) -> None: ...

    def verdict(self) -> Verdict:
        """On the newest window. Ask only once a whole window has been given."""


class Recognizer(Protocol):
    card: Card
    device: str

    @property
    def hop(self) -> int:
        """Frames from one window of a clip's timeline to the next."""

    def stream(self) -> Stream: ...
