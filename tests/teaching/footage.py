"""Made-up footage of a textured square on a textured ground, built without the code under test."""

import hashlib
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from polaract.clips.frame import Frame
from polaract.clips.reader import Clip
from polaract.labels.examples import Example, Recording
from polaract.polarization.layouts import Layout
from tests.samples import light

FPS, MIDDLE = 12.5, np.array([48, 36])
STEPS = {"left": (-2, 0), "right": (2, 0), "up": (0, -1.5), "down": (0, 1.5), "none": (0, 0)}


@dataclass(frozen=True)
class ArrayClip(Clip):
    values: np.ndarray = field(default=None, compare=False, repr=False)

    @classmethod
    def of(cls, values, fps):
        layout = Layout.ANGLES if values.ndim == 4 else Layout.INTENSITY
        return cls(Path(hashlib.sha256(values.tobytes()).hexdigest()), layout, fps, values=values)

    def frames(self, *, polarized):
        for index, planes in enumerate(self.values):
            pixels = partial(np.dstack, planes if planes.ndim == 3 else [planes])
            yield Frame(index, index / self.fps, pixels, self.layout)

    def example(self, label, subject=None):
        length_s = len(self.values) / self.fps
        return Example(Recording(self), label, 0, length_s, subject=subject, fps=self.fps)


def texture(rng, shape=(72, 96), grain=5):
    coarse = rng.uniform(-1, 1, (shape[0] // grain, shape[1] // grain)).astype(np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def shifted(picture, right, down, border=cv2.BORDER_CONSTANT):
    move = np.array([[1, 0, right], [0, 1, down]], float)
    return cv2.warpAffine(picture, move, (96, 72), borderMode=border)


def filmed(centres, seed=0, dop=None, visible=True):
    """(T, 72, 96), or four planes if the square has a DoP. If not `visible`, only that shows it."""
    rng = np.random.default_rng(seed)
    ground, skin = 90 + 20 * texture(rng), 160 + 60 * texture(rng, (22, 22), 4)
    frames = []
    for x, y in centres:
        cover = shifted(np.ones_like(skin), x - 11, y - 11)
        picture = ground * (1 - cover) + shifted(skin, x - 11, y - 11) if visible else ground
        if dop is not None:
            picture = picture * (1 + cover * (light(30, dop, 1) - 1)[:, None, None])
        frames.append(picture / 2 + rng.normal(0, 0.5, picture.shape))
    return np.clip(frames, 0, 255).astype(np.uint8)


def moving(label, seed=0, frames=14, **look):
    rng = np.random.default_rng([seed, 1])
    steps = (np.arange(frames) - frames / 2)[:, None] * STEPS[label] * rng.uniform(0.8, 1.2)
    return filmed(MIDDLE + rng.uniform(-8, 8, 2) + steps, seed, **look)


def clips(labels, count, first_seed=0, **look):
    return [
        ArrayClip.of(moving(label, first_seed + 10 * k + n, **look), FPS).example(label, f"s{n}")
        for k, label in enumerate(labels)
        for n in range(count)
    ]


def recording(labels, seed=0, pause=12):
    """The frames of actions of 12 frames, with pauses, and each one's label, start and end."""
    steps, rows = [(0, 0)] * pause, []
    for label in labels:
        rows.append((label, (len(steps) - 0.5) / FPS, (len(steps) + 11.5) / FPS))
        steps += [STEPS[label]] * 12 + [(0, 0)] * pause
    return filmed(MIDDLE + np.cumsum(steps, axis=0), seed), rows
