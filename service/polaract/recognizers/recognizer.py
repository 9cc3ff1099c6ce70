"""What the pipeline asks of a model, whatever its kind."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from polaract.polarization.reduce import Reduced
from polaract.recognizers.bundle import Card
from polaract.schemas import Prediction
from polaract.session import Device


class Stream(Protocol):
    """An unbroken run of frames. After a gap, open another."""

    def update(self, frame: Reduced) -> None: ...

    def predict(self) -> Prediction:
        """Classifies the newest window."""


class Recognizer(Protocol):
    card: Card
    device: Device
    precision: str
    stride: int  # Frames from one prediction to the next.
    needs_whole_window: bool  # If so, a clip shorter than a window is repeated to fill one.
    in_python: bool  # Whether a frame is mostly short calls, which threads can't run side by side.

    def stream(self) -> Stream: ...


def prediction_of(labels: list[str], probabilities: NDArray[np.floating]) -> Prediction:
    return Prediction.of(dict(zip(labels, probabilities.tolist(), strict=True)))
