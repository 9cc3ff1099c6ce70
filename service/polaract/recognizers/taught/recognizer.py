"""A taught model. Its heads score a stream's newest moment, an earlier one with hindsight, the
states that hold, and a whole cut clip."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from polaract.errors import BundleError
from polaract.features.codebook import VECTOR_LENGTH
from polaract.features.descriptors import KINDS
from polaract.features.pooling import Normaliser, RunningSums, Vectors, Window
from polaract.features.union import FeatureUnion
from polaract.polarization.reduce import Reduced
from polaract.recognizers.bundle import CARD, Card
from polaract.recognizers.recognizer import Stream
from polaract.recognizers.stillness import RestingStream
from polaract.schemas import Prediction
from polaract.session import Device, Session
from polaract.settings import Count, Positive, Settings

WINDOW_HEAD, CLIP_HEAD = "window_head.onnx", "clip_head.onnx"
HINDSIGHT_HEAD, STATE_HEAD = "hindsight_head.onnx", "state_head.onnx"


class TaughtMethod(Settings):
    """A taught model's `method`, in its card."""

    extractors: dict[str, dict[str, Any]] = Field(description="Each one's settings")
    blocks: dict[str, Positive] = Field(description="The blocks of features, with norm floors")
    windows: list[Window] = Field(min_length=1, description="What the window head reads")
    hindsight: list[Window] = Field(default=[], description="What the hindsight head reads")
    step: Count = Field(default=1, description="Frames from one run of that head to the next")
    states: list[str] = Field(default=[], description="The labels that the state head tells")
    state_windows: list[Window] = Field(default=[], description="Early, and with hindsight")
    longest_clip_s: Positive = Field(description="Up to this length, a clip is judged as a whole")

    @model_validator(mode="before")
    @classmethod
    def _from_format_2(cls, given: dict[str, Any]) -> dict[str, Any]:
        """That had a floor for each kind of descriptor, and a last one for any network."""
        if "faint" not in given:
            return given
        floors, network = given["faint"], given.get("network")
        kinds = KINDS[: len(floors) - bool(network)]
        extractors = {
            "dense_motion": {"version": 1, "polarized": kinds == KINDS, "encodes": bool(kinds)}
        }
        if network:
            extractors["network"] = network | {
                "length": VECTOR_LENGTH,
                "lag": network["reach"] // 2,
            }
        blocks = dict(zip([*kinds, "network"], floors, strict=False))
        kept = {key: given.get(key) for key in ("windows", "longest_clip_s")}
        return kept | {"extractors": extractors, "blocks": blocks}


class Taught:
    """It runs on the CPU whatever the device: its graphs are too small to gain from a GPU."""

    device: Device = "cpu"
    precision = "float32"
    stride = 1
    needs_whole_window, in_python = False, True

    def __init__(self, bundle: Path, card: Card) -> None:
        self.card, self.method = card, (method := TaughtMethod.checked(card.method, bundle / CARD))
        self.longest_clip_s = method.longest_clip_s
        self.union = union = FeatureUnion.load(method.extractors, bundle)
        self.window_head = head = Session(bundle / WINDOW_HEAD)
        self.clip_head = Session(bundle / CLIP_HEAD)
        self.hindsight_head = Session(bundle / HINDSIGHT_HEAD) if method.hindsight else None
        self.state_head = Session(bundle / STATE_HEAD) if method.states else None
        self.moving = [label for label in card.labels if label not in method.states]
        width = (union.length + len(union.blocks)) * len(method.windows)
        implied = [
            (list(method.blocks), [block.name for block in union.blocks]),
            (math.prod(_shape(head)), width),
            (head.outputs["scores"][-1], len(self.moving)),
            (any(block.input != "intensity" for block in union.blocks), card.polarized),
        ]
        if any(found != wanted for found, wanted in implied):
            raise BundleError(f"{bundle}: {CARD} doesn't fit its graphs; copy the bundle again")
        self.normalised = Normaliser(union.blocks, list(method.blocks.values()))

    def stream(self) -> Stream:
        stream = TaughtStream(self)
        step = self.method.step
        return RestingStream(stream, stream.span + self.union.reach + step, step)

    def predict_clip(self, frames: Iterable[Reduced]) -> Prediction:
        """Classifies all the frames together, as one example. They come at the model's rate."""
        return self.predicted(self.clip_head, self._clip_vectors(frames))

    def features(self, frames: Iterable[Reduced]) -> NDArray[np.float32]:
        """What `predict_clip` reads, as one vector. Alike actions have a large dot product."""
        features = self.normalised(self._clip_vectors(frames)).ravel()
        return np.asarray(features / np.linalg.norm(features))

    def predicted(self, head: Session, vectors: Vectors) -> Prediction:
        return Prediction.of(self.named(self.scores(head, vectors)))

    def scores(self, head: Session, vectors: Vectors) -> NDArray[Any]:
        return head.run(self.normalised(vectors).reshape(_shape(head)))[0].ravel()

    def named(self, scores: NDArray[Any]) -> dict[str, float]:
        """Labels the scores, which list the labels that move, and then any states."""
        given = zip([*self.moving, *self.method.states], scores.tolist(), strict=False)
        return dict.fromkeys(self.card.labels, 0.0) | dict(given)

    def _clip_vectors(self, frames: Iterable[Reduced]) -> Vectors:
        union, read, total = self.union, self.union.stream(), self.union.clip_sum()

        def add(frame: Reduced) -> None:
            total.add(union.vectors(record := read(frame)), union.motion(record))

        for frame in frames:
            add(frame)
        for _ in range(union.lag):
            add(frame)
        return total.vectors()


def _shape(head: Session) -> list[int]:
    return [side if isinstance(side, int) else 1 for side in head.inputs["features"]]


def joined(moving: NDArray[Any], states: NDArray[Any]) -> NDArray[Any]:
    """Shares out among the states what `none` and `unknown` have.

    `moving` ends with those two, and `states` with `none`.
    """
    rest = moving[..., -2:]
    shared = rest * states[..., -1:], rest.sum(-1, keepdims=True) * states[..., :-1]
    return np.concatenate([moving[..., :-2], *shared], -1)


class TaughtStream:
    """Before its first frame, the scene counts as still."""

    def __init__(self, model: Taught) -> None:
        self._model, self._read, method = model, model.union.stream(), model.method
        self._early = [*method.windows, *method.state_windows[:1]]
        self._late = [*method.hindsight, *method.state_windows[1:]]
        self.span = max(end for _, end in self._early + self._late)
        self._sums = RunningSums(self.span, model.union.length)
        self._step = -1
        self._hindsight: dict[str, float] | None = None

    def update(self, frame: Reduced) -> None:
        self._sums.add(self._model.union.vectors(self._read(frame))[0])

    def predict(self) -> Prediction:
        model, step = self._model, self._sums.count // self._model.method.step
        if model.hindsight_head and step != self._step:
            scores, states = self._scores(model.hindsight_head, self._late)
            self._step, self._hindsight = step, model.named(np.append(scores, states[:-1]))
        scores = joined(*self._scores(model.window_head, self._early))
        return Prediction.of(model.named(scores), hindsight=self._hindsight)

    def _scores(self, head: Session, windows: list[Window]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Returns the head's scores, and the state head's."""
        model, vectors = self._model, self._sums.means(windows)
        if model.state_head:
            return model.scores(head, vectors[:-1]), model.scores(model.state_head, vectors[-1:])
        return model.scores(head, vectors), np.ones(1, np.float32)
