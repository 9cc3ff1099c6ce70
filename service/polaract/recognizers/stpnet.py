"""STP-Net and other networks that read a stack of frames."""

from collections import deque
from pathlib import Path

import numpy as np

from polaract.errors import BundleError
from polaract.polarization.reduce import Reduced
from polaract.recognizers.actar.masking import PersonMask
from polaract.recognizers.bundle import Card
from polaract.recognizers.recognizer import Stream, Verdict
from polaract.recognizers.session import Device, Session

WINDOW_GRAPH = "window.onnx"
STEP_GRAPH = "step.onnx"


class StpNet:
    repeats_short_clips = True

    def __init__(self, bundle: Path, card: Card, device: Device) -> None:
        path = bundle / (STEP_GRAPH if card.streams else WINDOW_GRAPH)
        self.card = card
        self.session = Session(path, device)
        self.device = self.session.device
        self._mask = PersonMask(bundle, device) if card.mask == "person" else None
        self.hop = 1 if card.streams else card.frames

        frames = [] if card.streams else [card.frames]
        wanted = [4, *frames, card.size.height, card.size.width], [len(card.labels)]
        found = tuple(
            next(iter(s.values()))[1:] for s in (self.session.inputs, self.session.outputs)
        )
        if found != wanted:
            raise BundleError(f"{path} has the shapes {found}, but model.json implies {wanted}")
        if card.streams:  # A whole-window network may take many seconds.
            trial = StepStream(self.session, card)
            trial.update(np.ones(card.reduction.shape, np.uint16))
            trial.verdict()

    def stream(self) -> Stream:
        stream = (StepStream if self.card.streams else WindowStream)(self.session, self.card)
        return MaskedStream(stream, self._mask) if self._mask else stream


class MaskedStream:
    def __init__(self, stream: Stream, mask: PersonMask) -> None:
        self._stream, self._mask = stream, mask

    def update(self, frame: Reduced) -> None:
        self._stream.update(self._mask(frame))

    def verdict(self) -> Verdict:
        return self._stream.verdict()


class StepStream:
    """The graph takes a frame and its state, and gives the scores and its next state."""

    def __init__(self, session: Session, card: Card) -> None:
        self._session, self._labels = session, card.labels
        shapes = session.inputs.values()
        self._frame, *self._state = (np.zeros((1, *shape[1:]), np.float32) for shape in shapes)

    def update(self, frame: Reduced) -> None:
        self._frame[0] = frame
        self._scores, *self._state = self._session.run(self._frame, *self._state)

    def verdict(self) -> Verdict:
        return Verdict.of(self._labels, self._scores[0])


class WindowStream:
    """For a network that is padded or pooled in time, and so must see each window afresh."""

    def __init__(self, session: Session, card: Card) -> None:
        self._session, self._labels = session, card.labels
        self._frames: deque[Reduced] = deque(maxlen=card.frames)

    def update(self, frame: Reduced) -> None:
        self._frames.append(frame)

    def verdict(self) -> Verdict:
        window = np.stack(self._frames, axis=1, dtype=np.float32)
        return Verdict.of(self._labels, self._session.run(window[None])[0][0])
