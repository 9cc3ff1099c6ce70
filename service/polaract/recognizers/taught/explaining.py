"""Where in a clip, and when, a taught model finds its evidence for a label.

The clip head is linear in features that are sums over frames and places, but for a square root.
So its score can be shared out among them.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnx
from numpy.typing import NDArray

from polaract.clips.frame import Frame
from polaract.clips.sampling import longest_run
from polaract.errors import SettingError
from polaract.features.codebook import VECTOR_LENGTH
from polaract.features.dense import DenseMotion
from polaract.features.descriptors import COLUMNS, KINDS, PAIRS, PLACES, ROWS
from polaract.features.extractor import Extractor
from polaract.features.pooling import MotionSum, Vectors, columns
from polaract.polarization.reduce import Size
from polaract.polarization.views import Picture, View, render, sheet, titled, with_heat
from polaract.recognizers.bundle import Card
from polaract.recognizers.taught.recognizer import Taught

_TILES, _ACROSS, _TILE = 8, 4, Size(320, 320)
_CHART_HEIGHT = 110


@dataclass(frozen=True)
class ExplainedMoment:
    time_s: float
    picture: Picture
    heat: NDArray[np.float32]  # (ROWS, COLUMNS): the evidence in each cell.


@dataclass(frozen=True)
class Explanation:
    label: str
    score: float
    times_s: NDArray[np.float64]
    evidence: NDArray[np.float64]  # Of each frame. Below 0, it speaks against the label.
    moments: list[ExplainedMoment]  # Spread evenly over the evidence, and not over the clip.

    def picture(self) -> Picture:
        """The moments with their evidence in colour, above a chart of the evidence over time."""
        hottest = max(float(moment.heat.max()) for moment in self.moments)
        grid = sheet([_tile(moment, hottest) for moment in self.moments], _ACROSS)
        return np.vstack([grid, self._chart(grid.shape[1])])

    def _chart(self, width: int) -> Picture:
        chart, base = np.full((_CHART_HEIGHT, width, 3), 40, np.uint8), _CHART_HEIGHT - 25
        end_s, scale = self.times_s[-1], (base - 32) / (abs(self.evidence).max() + 1e-9)
        heights = scale * np.interp(np.linspace(0, end_s, width), self.times_s, self.evidence)
        above = base - np.arange(_CHART_HEIGHT)[:, None]
        chart[(above >= 0) & (above < heights)] = (40, 150, 255)
        chart[(above <= 0) & (above >= heights)] = (170, 170, 170)
        for moment in self.moments:
            chart[-8:, round(moment.time_s / (end_s or 1) * (width - 2)) :][:, :2] = 255
        return titled(chart, f"{self.label} {self.score:.0%}: the evidence from 0 to {end_s:.1f} s")


def explain(
    bundle: Path, card: Card, frames: Callable[[], Iterable[Frame]], label: str | None = None
) -> Explanation:
    """Explains the answer for the whole clip, or another `label`. It reads the clip four times."""
    model = Taught(bundle, card)
    if "network" in (union := model.union).settings():
        raise SettingError(
            f"{bundle} reads a network's features, which don't say where in the picture they are; "
            "only a model that was taught without --features can be explained"
        )
    if label is not None and label not in model.moving:
        raise SettingError(f"--label {label}: the labels that move are {', '.join(model.moving)}")

    sampled = longest_run(frames, card.fps)

    def described() -> Iterator[tuple[Frame, NDArray[np.void]]]:
        read = union.stream()
        return ((frame, read(frame.reduced(card.reduction))) for frame in sampled())

    clip, times_s, motion = MotionSum(), [], np.zeros(0)
    for frame, record in described():
        times_s.append(frame.time_s)
        motion = np.append(motion, union.motion(record))
        clip.add(union.vectors(record), motion[-1:])
    answer = model.predicted(model.clip_head, clip.vectors())
    label = label or answer.label
    slopes = _slopes(model, model.moving.index(label), clip.vectors())
    parts = (clip.mixing() @ [np.ones_like(motion), motion.cumsum() - motion / 2]).T

    evidence = np.array(
        [union.vectors(x)[0] @ (parts[at] @ slopes) for at, (_, x) in enumerate(described())]
    )
    reached = np.cumsum(evidence.clip(min=0) + 1e-9)
    steps = np.arange(_TILES)
    marks = np.searchsorted(reached, (steps + 0.5) / _TILES * reached[-1])
    # A frame with much evidence is shown once, and followed by the next.
    shown = (np.maximum.accumulate(marks - steps) + steps).clip(max=len(reached) - 1).tolist()
    # Heat is drawn on the middle one of the frames that its descriptors span.
    moments, recent = {}, deque[Frame](maxlen=PAIRS // 2 + 1)
    for at, (frame, record) in enumerate(described()):
        recent.append(frame)
        if at in shown:
            heat = _heat(union.extractors[0], record[DenseMotion.name], parts[at] @ slopes)
            picture = render(recent[0].within(_TILE), View.INTENSITY)
            moments[at] = ExplainedMoment(recent[0].time_s, picture, heat)
    return Explanation(
        label, answer.scores[label], np.array(times_s), evidence, [moments[at] for at in shown]
    )


def _slopes(model: Taught, label: int, vectors: Vectors) -> Vectors:
    """What a unit of each entry of the clip's vectors adds to the label's lead over the others."""
    tensors = onnx.load(model.clip_head.path).graph.initializer
    [weights] = (onnx.numpy_helper.to_array(x) for x in tensors if x.name == "weights")
    features, blocks = model.normalised(vectors), model.union.blocks
    worth = (weights[label] - weights.mean(0)).reshape(features.shape) * abs(features)
    # An entry near 0 is the rest of parts that cancel, and mustn't blow them up.
    sizes = (abs(vectors[:, own]) for own in columns(blocks))
    return np.hstack(
        [
            worth[:, own][:, :-1] / (size + 0.1 * size.mean(1, keepdims=True) + 1e-9)
            for own, size in zip(columns(blocks, 1), sizes, strict=True)
        ]
    )


def _heat(dense: Extractor, record: NDArray[Any], slopes: NDArray[Any]) -> NDArray[np.float32]:
    """Encodes each place alone, which gives its own part of the frame's vector."""
    alone = record.repeat(PLACES)
    alone["weights"] *= np.eye(PLACES, dtype=np.float32)[:, None]
    length = VECTOR_LENGTH * sum(block.name in KINDS for block in dense.blocks)
    parts = dense.vectors(alone)[:, :length] * slopes[:length]
    evidence = parts.reshape(PLACES, -1, VECTOR_LENGTH).sum(2)
    heat, (columns, rows) = np.zeros((ROWS, COLUMNS), np.float32), record["cells"][0].T
    for down, right in np.ndindex(2, 2):
        np.add.at(heat, (rows + down, columns + right), evidence / 4)
    return heat


def _tile(moment: ExplainedMoment, hottest: float) -> Picture:
    height, width = moment.picture.shape[:2]
    size = (_TILE.width, min(max(round(_TILE.width * height / width), 40), 2 * _TILE.height))
    mixed = with_heat(cv2.resize(moment.picture, size), moment.heat / max(hottest, 1e-9))
    return titled(mixed, f"{moment.time_s:.2f} s")
