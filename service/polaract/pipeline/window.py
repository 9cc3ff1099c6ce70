"""Sliding a model's window over one unbroken run of frames."""

from collections import deque
from collections.abc import Iterator

from polaract.polarization.reduce import Reduced
from polaract.recognizers.recognizer import Recognizer
from polaract.schemas import Prediction

_STEPS_A_FRAME = 3  # While it works off the padding, so that a run doesn't start with a stall.


class SlidingWindow:
    """Each frame enters the model's stream once, and every `stride`-th gives a prediction.

    A window only says that an action lies somewhere in it. The moments at which the score rises
    and falls say where. To see those for an action near either end of the run, a `padded` run is
    read as if its first picture had stood still before it, and its last after it.
    """

    def __init__(self, model: Recognizer, zone: str | None, padded: bool) -> None:
        self._model, self._zone, self._stream = model, zone, model.stream()
        self._length, self._padded = model.card.frames, padded and model.stride == 1
        self._places: deque[tuple[int, float]] = deque(maxlen=self._length)
        self._unread: deque[tuple[Reduced, float | None]] = deque()
        self._unpredicted = 0
        self.frames = 0

    @property
    def whole(self) -> bool:
        return self.frames >= self._length

    @property
    def due(self) -> bool:
        """Whether the newest frame ends a window that gets a prediction."""
        return self.whole and (self.frames - self._length) % self._model.stride == 0

    def add(self, frame: Reduced, index: int, time_s: float) -> list[Prediction]:
        """Reads a frame. Returns padded windows' predictions, which only serve to time events."""
        if self._padded and not self.frames:
            self._unread.extend([(frame, None)] * (self._length - 1))
        self.frames, self._unpredicted, self._newest = self.frames + 1, self._unpredicted + 1, frame
        self._places.append((index, time_s))
        self._unread.append((frame, time_s if self._padded and not self.whole else None))
        return self._read(_STEPS_A_FRAME)

    def predict(self) -> Prediction:
        """Of the window that ends with the newest frame."""
        (first, start_s), (last, end_s), self._unpredicted = self._places[0], self._places[-1], 0
        span = {"first_frame": first, "start_s": start_s, "last_frame": last, "end_s": end_s}
        return self._stream.predict().model_copy(update=span | {"zone": self._zone})

    def catch_up(self) -> list[Prediction]:
        """Reads what is left of a run that ended early. Returns what `add` would have."""
        return self._read(len(self._unread))

    def last_prediction(self) -> Prediction | None:
        """Of the frames that no window has covered, if the model can classify them."""
        possible = self.whole or not self._model.needs_whole_window
        return self.predict() if self._unpredicted and possible else None

    def after_end(self, seconds: float) -> Iterator[Prediction]:
        """The predictions of padded windows, as the last picture stands still for so long."""
        fps, (_, end_s) = self._model.card.fps, self._places[-1]
        for step in range(1, round(seconds * fps) + 1) if self._padded else ():
            yield from self._step(self._newest, end_s + step / fps)

    def _read(self, most: int) -> list[Prediction]:
        steps = [self._unread.popleft() for _ in range(min(most, len(self._unread)))]
        return [prediction for step in steps for prediction in self._step(*step)]

    def _step(self, frame: Reduced, predict_at_s: float | None) -> list[Prediction]:
        self._stream.update(frame)
        if predict_at_s is None:
            return []
        return [self._stream.predict().model_copy(update={"end_s": predict_at_s})]
