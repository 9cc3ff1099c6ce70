"""A model that can be worked out on paper, and scenes for it."""

from collections import deque

import numpy as np

from polaract.recognizers.bundle import Card
from polaract.schemas import Prediction

LABELS = ["none", "walk", "fall"]
FPS = 10
_SCENE = np.random.default_rng(0).uniform(60, 140, (6, 8)).repeat(6, 0).repeat(6, 1)


class Counting:
    """A label's score is the share of the window's frames in which its lamp is lit."""

    device, precision, needs_whole_window, in_python = "cpu", "float32", True, False

    def __init__(self, frames=11, stride=1, fps=FPS, **card):
        self.stride = stride
        card = {"labels": LABELS, "size": "8x8", "inputs": ["raw"], "streams": True} | card
        self.card = Card(frames=frames, fps=fps, **card)

    def stream(self):
        return _Stream(self.card.frames)


class _Stream:
    def __init__(self, frames):
        self.seen = deque(maxlen=frames)

    def update(self, frame):
        lamps = frame[1:3].max((1, 2)) > 1.3 * frame[0].max()
        self.seen.append(int(lamps @ [1, 2]) % 3)

    def predict(self):
        shares = np.bincount(self.seen, minlength=3) / len(self.seen)
        return Prediction.of(dict(zip(LABELS, shares.tolist(), strict=True)))


def picture(rng, left="none", right="none"):
    """(4, 36, 48). A label's lamp shows in one plane of its half."""
    planes = _SCENE + rng.normal(0, 1, (4, *_SCENE.shape))
    for label, column in ((left, 6), (right, 30)):
        if label != "none":
            planes[LABELS.index(label), 9:27, column : column + 12] = 250
    return planes.astype(np.uint8)


def scene(seconds, *actions, fps=FPS, seed=0):
    """Planes and their times. Each action is a label, its start and its end."""
    rng = np.random.default_rng(seed)
    for time_s in np.arange(round(seconds * fps)) / fps:
        shown = (label for label, start_s, end_s in actions if start_s <= time_s <= end_s)
        yield picture(rng, next(shown, "none")), float(time_s)
