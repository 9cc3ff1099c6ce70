"""A taught model. One head scores the latest windows of a stream, and one a whole cut clip."""

from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from polaract.errors import BundleError
from polaract.polarization.reduce import Reduced
from polaract.recognizers.bundle import CARD, Card
from polaract.recognizers.recognizer import Stream, prediction_of
from polaract.recognizers.session import Device, Session
from polaract.recognizers.stillness import RestingStream
from polaract.recognizers.taught import descriptors, features, motion
from polaract.recognizers.taught.descriptors import Describer, Places
from polaract.recognizers.taught.features import Method, Vectors
from polaract.recognizers.taught.network import NETWORK_GRAPH, Network, NetworkStream
from polaract.schemas import Prediction
from polaract.settings import describe


class Taught:
    """It runs on the CPU whatever the device: its graphs are too small to gain from a GPU."""

    device: Device = "cpu"
    precision = "float32"
    stride = 1
    needs_whole_window = False

    def __init__(self, bundle: Path, card: Card) -> None:
        try:
            self.card, self.method = card, Method.model_validate(card.method)
        except ValidationError as error:
            raise BundleError(f"{bundle / CARD}: method: {describe(error.errors())}") from error
        descriptors.check_version(self.method.descriptors, bundle)
        self.longest_clip_s = self.method.longest_clip_s
        use, kinds = self.method.network, len(self.method.faint)
        self.network = Network(Session(bundle / NETWORK_GRAPH), use) if use else None
        described = kinds - bool(use)
        self.encoder = Session(bundle / features.ENCODER_GRAPH) if described or not use else None
        self.window_head = head = Session(bundle / features.WINDOW_HEAD)
        self.clip_head = Session(bundle / features.CLIP_HEAD)
        self.describes_polarization = described == descriptors.kind_count(polarized=True)

        implied = [
            (head.inputs["features"][:2], [len(self.method.windows), kinds]),
            (head.outputs["scores"], [len(card.labels)]),
            (self.encoder.outputs["vectors"][1] if self.encoder else 0, described),
            (self.network.size if self.network else motion.SIZE, card.size),
            (self.describes_polarization or bool(use and use.polarized), card.polarized),
        ]
        if any(found != wanted for found, wanted in implied):
            raise BundleError(f"{bundle}: {CARD} doesn't fit its graphs; teach the model again")

    def stream(self) -> Stream:
        reach = max(descriptors.PAIRS, self.network.use.reach if self.network else 0)
        longest = max(end for _, end in self.method.windows)
        return RestingStream(TaughtStream(self), longest + reach + 1)

    def predict_clip(self, frames: Iterable[Reduced]) -> Prediction:
        """Classifies all the frames together, as one example. They come at the model's rate."""
        return self.predicted(self.clip_head, self._clip_vectors(frames))

    def features(self, frames: Iterable[Reduced]) -> NDArray[np.float32]:
        """What `predict_clip` reads, as one vector. Alike actions have a large dot product."""
        blocks = features.normalised(self._clip_vectors(frames), self.method.faint)
        return np.asarray(blocks.ravel() / np.linalg.norm(blocks))

    def predicted(self, head: Session, vectors: Vectors) -> Prediction:
        [scores] = head.run(features.normalised(vectors, self.method.faint))
        return prediction_of(self.card.labels, scores)

    def _clip_vectors(self, frames: Iterable[Reduced]) -> Vectors:
        """A network's features come `lag` frames late, so they are summed with earlier motion."""
        encoder = FrameEncoder(self, measures_motion=True)
        lag = self.network.lag if self.network else 0
        clip, late, motions = features.ClipSum(), features.ClipSum(), deque[Any](maxlen=lag + 1)
        for frame in self.network.held(frames) if self.network else frames:
            vector = encoder.update(frame)
            motions.append(encoder.motion)
            clip.add(vector, motions[-1])
            if 0 < lag < len(motions):
                late.add(vector[:, -1:], motions[0])
        vectors = clip.vectors()
        if lag:
            vectors[:, -1:] = late.vectors()
        return vectors


class FrameEncoder:
    """Gives each frame of one unbroken run its vector: the descriptors' kinds, then a network's.

    A model of a network alone describes frames only to weigh those of a clip by their `motion`.
    """

    def __init__(self, model: Taught, measures_motion: bool = False) -> None:
        self._encoder, self._network = model.encoder, model.network
        describes = model.encoder or measures_motion
        self._describer = Describer(model.describes_polarization) if describes else None
        self._stream = NetworkStream(model.network) if model.network else None

    def update(self, frame: Reduced) -> Vectors:
        """(1, kinds, length)"""
        kinds = []
        if self._describer:
            self.places = Places._make(x[None] for x in self._describer.update(frame))
            if self._encoder:
                kinds.append(features.encode(self._encoder, self.places))
        if self._network and self._stream:
            kinds.append(self._network.vectors(self._stream.update(frame)[None]))
        return np.hstack(kinds)

    @property
    def motion(self) -> NDArray[Any]:
        """(1,): how much moved in the newest frame."""
        return features.motion_of(self.places.weights)


class TaughtStream:
    """Before its first frame, the scene counts as still."""

    def __init__(self, model: Taught) -> None:
        self._model, self._encoder = model, FrameEncoder(model)
        self._weights = features.window_weights(model.method.windows)
        self._ring = features.stillness(self._weights.shape[1], len(model.method.faint))
        self._oldest = 0

    def update(self, frame: Reduced) -> None:
        [self._ring[self._oldest]] = self._encoder.update(frame)
        self._oldest = (self._oldest + 1) % len(self._ring)

    def predict(self) -> Prediction:
        vectors = features.pooled(np.roll(self._weights, self._oldest, axis=1), self._ring)
        return self._model.predicted(self._model.window_head, vectors)
