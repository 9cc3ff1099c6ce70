"""ActAR behind the interface that the scheduler and the routes know."""

from collections import deque
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from polaract.features.dense import DenseMotion
from polaract.features.union import FeatureUnion
from polaract.polarization.reduce import Reduced
from polaract.recognizers.actar.evidence import EMBEDDING_GRAPH, ActarMethod, Gatherer
from polaract.recognizers.actar.people import PersonTracker, PoseModels, TrackedFrame
from polaract.recognizers.actar.picture import grey_of
from polaract.recognizers.bundle import CARD, Card
from polaract.schemas import NO_ACTION, Actor, Prediction
from polaract.session import Device, Session

CLASSIFIER_GRAPH = "classifier.onnx"


class ActAR:
    # A repeated clip would break its tracks at each seam, and a short window does no harm.
    needs_whole_window = in_python = False
    precision = "float32"

    def __init__(self, bundle: Path, card: Card, device: Device) -> None:
        self.card, self.method = card, ActarMethod.checked(card.method, bundle / CARD)
        self.pose_models = PoseModels(bundle, device)
        embedding = Session(bundle / EMBEDDING_GRAPH)
        extractors = {DenseMotion.name: {"version": card.training.descriptors}}
        encoder = FeatureUnion.load(extractors, bundle) if self.method.motion else None
        self.gather = Gatherer(self.pose_models, embedding, self.method, card.fps, encoder)
        self._classifier = Session(bundle / CLASSIFIER_GRAPH, device)
        self.device, self.stride = self._classifier.device, self.method.predict_every

    def stream(self) -> "ActARStream":
        return ActARStream(self)

    def predict(self, window: Sequence[TrackedFrame]) -> Prediction:
        labels, evidence = self.card.labels, self.gather(window)
        if not evidence:
            return Prediction.of(dict.fromkeys(labels, 0.0) | {NO_ACTION: 1.0}, reason="no person")
        inputs = ([getattr(each, name) for each in evidence] for name in self._classifier.inputs)
        [scores] = self._classifier.run(*(np.array(values, np.float32) for values in inputs))
        if len(scores) > 1:  # Each person has a vote, and the scores break ties.
            votes = np.bincount(scores.argmax(1), minlength=len(labels))
            scores = (votes + scores.mean(0, keepdims=True)) / (len(scores) + 1)
        key = evidence[0].actor
        size = key.frames[-1].picture.shape[::-1]
        actor = Actor(
            track=key.track,
            box=(key.boxes[-1] / (size * 2)).round(4).tolist(),
            joints=(key.poses[-1] / (*size, 1)).round(4).tolist(),
        )
        return Prediction.of(dict(zip(labels, scores[0].tolist(), strict=True)), actor=actor)


class ActARStream:
    def __init__(self, model: ActAR) -> None:
        self._model = model
        self._person_tracker = PersonTracker(model.pose_models, model.method)
        self.window: deque[TrackedFrame] = deque(maxlen=model.card.frames)
        self._resting: Prediction | None = None  # Of a window in which nothing moves.

    def update(self, frame: Reduced) -> None:
        self.window.append(self._person_tracker.update(grey_of(frame)))
        if self.window[0].people is not self.window[-1].people:
            self._resting = None

    def predict(self) -> Prediction:
        window = list(self.window)
        prediction = self._resting or self._model.predict(window)
        if len(window) == self.window.maxlen and window[0].people is window[-1].people:
            self._resting = prediction
        return prediction
