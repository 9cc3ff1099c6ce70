"""Running a step graph, whose state stays in bound buffers on its device.

The graph takes `frame` and its state, and gives `scores` and its next state. One that also takes
`due` holds many streams, each in a lane of its batch, and advances those that have a frame.
"""

import threading
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from polaract.polarization.reduce import Reduced
from polaract.recognizers.recognizer import prediction_of
from polaract.schemas import Prediction
from polaract.session import Session


class Batch:
    """Two sets of buffers take turns as the state and the next state, so that none is copied."""

    def __init__(self, session: Session, lanes: int) -> None:
        self._session = session
        self._frames, self._due = session.zeros("frame", lanes), np.zeros(lanes, np.float32)
        self._given = [(self._frames, "frame"), (self._due, "due")][: 1 + ("due" in session.inputs)]
        self._buffers = {name: session.buffer(values) for values, name in self._given}
        self._buffers["scores"] = session.buffer(session.zeros("scores", lanes))
        names = [name for name in session.inputs if name not in self._buffers]
        a, b = (
            {name: session.buffer(session.zeros(name, lanes)) for name in names} for _ in range(2)
        )
        self._runs = [
            session.bound(self._buffers | old | {f"next_{name}": x for name, x in new.items()})
            for old, new in ((a, b), (b, a))
        ]
        self._waiting: dict[int, Reduced] = {}
        self._answers: dict[int, NDArray[np.float32]] = {}
        self._running = threading.Lock()

    def step(self, lane: int, frame: Reduced) -> NDArray[np.float32]:
        """Frames that come during a run go together into the next. None waits for company."""
        self._waiting[lane] = frame
        with self._running:
            try:
                if lane not in self._answers:
                    self._run(self._waiting.copy())
            finally:
                self._waiting.pop(lane, None)
            return self._answers.pop(lane)

    def _run(self, frames: dict[int, Reduced]) -> None:
        self._due[:] = 0
        for lane, frame in frames.items():
            self._frames[lane], self._due[lane] = frame, 1
        for values, name in self._given:
            self._buffers[name].update_inplace(values)
        self._runs[0]()
        self._runs.reverse()
        scores = self._buffers["scores"].numpy()
        for lane in frames:
            self._answers[lane] = scores[lane].copy()
            del self._waiting[lane]


class StepStream:
    def __init__(self, batch: Batch, lane: int, labels: list[str]) -> None:
        self.batch, self._lane, self._labels = batch, lane, labels

    def update(self, frame: Reduced) -> None:
        self.scores = self.batch.step(self._lane, frame)

    def predict(self) -> Prediction:
        return prediction_of(self._labels, self.scores)


class Stepper:
    """Gives each stream a free lane. What a lane held before is gone after one window."""

    def __init__(self, session: Session, labels: list[str], lanes: int = 1) -> None:
        self._session, self._labels = session, labels
        self._lanes = lanes if "due" in session.inputs else 1
        self._streams = WeakValueDictionary[tuple[Batch, int], StepStream]()
        self._lock = threading.Lock()

    def stream(self) -> StepStream:
        with self._lock:
            taken = list(self._streams)
            places = ((batch, lane) for batch, _ in taken for lane in range(self._lanes))
            free = next((place for place in places if place not in self._streams), None)
            place = free or (Batch(self._session, self._lanes), 0)
            self._streams[place] = stream = StepStream(*place, self._labels)
            return stream
