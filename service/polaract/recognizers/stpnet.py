"""STP-Net and other networks that read a stack of frames."""

import math
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from polaract.errors import BundleError
from polaract.polarization.reduce import Reduced
from polaract.recognizers.bundle import Card, Precision
from polaract.recognizers.recognizer import Stream, prediction_of
from polaract.recognizers.stepping import Stepper
from polaract.recognizers.stillness import RestingStream
from polaract.schemas import Prediction
from polaract.session import Device, Session, may_use_gpu

WINDOW_GRAPH = "window.onnx"
STEP_GRAPHS = {"float32": "step.onnx", "int8": "step.int8.onnx", "float16": "step.fp16.onnx"}
_PREDICTIONS_A_WINDOW = 5  # For a network that must compute each window afresh.


class StpNet:
    needs_whole_window, in_python = True, False

    def __init__(
        self, bundle: Path, card: Card, device: Device, lanes: int, precision: Precision
    ) -> None:
        if card.streams:
            self.precision, session = _step_session(bundle, card, device, precision)
            card = _taking_frames_of(session, card)
        else:
            self.precision, session = "float32", Session(bundle / WINDOW_GRAPH, device)
        self.card, self.device = card, session.device
        self._mask = None
        if card.mask == "person":
            from polaract.recognizers.actar.masking import PersonMask

            self._mask = PersonMask(bundle, device)
        self.stride = 1 if card.streams else math.ceil(card.frames / _PREDICTIONS_A_WINDOW)

        frames = [] if card.streams else [card.frames]
        wanted = [4, *frames, *card.reduction.shape[1:]], [len(card.labels)]
        found = tuple(next(iter(s.values()))[1:] for s in (session.inputs, session.outputs))
        if found != wanted:
            raise BundleError(f"{bundle}: the graph's shapes are {found}, the card's {wanted}")
        self._open: Callable[[], Stream] = partial(WindowStream, session, card)
        if card.streams:  # A whole-window network may take many seconds to try.
            self._open = Stepper(session, card.labels, lanes).stream
            (trial := self._open()).update(np.ones(card.reduction.shape, np.uint16))
            trial.predict()

    def stream(self) -> Stream:
        stream = MaskedStream(self._open(), self._mask) if self._mask else self._open()
        return RestingStream(stream, self.card.frames) if self.card.streams else stream


def _step_session(
    bundle: Path, card: Card, device: Device, precision: Precision
) -> tuple[str, Session]:
    """Export leaves a graph of lower precision in the bundle only if it found it faithful."""
    plain = Session(bundle / STEP_GRAPHS["float32"], device) if may_use_gpu(device) else None
    device = plain.device if plain else device
    wanted = precision if precision != "auto" else "float16" if device == "cuda" else "int8"
    if wanted != "float32" and (path := bundle / STEP_GRAPHS[wanted]).exists():
        lower = Session(path, device)
        if not plain or device == "cpu" or answer_alike(plain, lower, card):
            return wanted, lower
    return "float32", plain or Session(bundle / STEP_GRAPHS["float32"], device)


def _taking_frames_of(step: Session, card: Card) -> Card:
    """A step takes frames at the size to which the network first shrinks them."""
    width = step.picture_size(card.size[::-1])[1]
    return card.model_copy(update={"shrink": max(card.size.width // width, 1)})


def answer_alike(a: Session, b: Session, card: Card) -> bool:
    """On a drifting pattern. Export can't see how a GPU sums, or whether it overflows."""
    card = _taking_frames_of(a, card)
    _, y, x = np.indices(card.reduction.shape) * 40 / card.reduction.shape[2]
    streams = [Stepper(session, card.labels).stream() for session in (a, b)]
    for shift in np.arange(card.frames) / 4:
        for stream in streams:
            stream.update((32000 * (1 + np.sin(x + shift) * np.sin(y))).astype(np.uint16))
    first, second = (stream.scores for stream in streams)
    return bool(np.allclose(first, second, atol=0.02))


class MaskedStream:
    def __init__(self, stream: Stream, mask: Callable[[Reduced], Reduced]) -> None:
        self._stream, self._mask = stream, mask

    def update(self, frame: Reduced) -> None:
        self._stream.update(self._mask(frame))

    def predict(self) -> Prediction:
        return self._stream.predict()


class WindowStream:
    """For a network that is padded or pooled in time, and so must see each window afresh."""

    def __init__(self, session: Session, card: Card) -> None:
        self._session, self._labels = session, card.labels
        self._frames: deque[Reduced] = deque(maxlen=card.frames)

    def update(self, frame: Reduced) -> None:
        self._frames.append(frame)

    def predict(self) -> Prediction:
        window = np.stack(self._frames, axis=1, dtype=np.float32)
        return prediction_of(self._labels, self._session.run(window[None])[0][0])
