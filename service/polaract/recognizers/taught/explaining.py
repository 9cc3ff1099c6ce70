"""Where in a clip, and when, a taught model finds its evidence for a label.

The clip head is linear in features that are sums over frames and places, but for a square root.
So its score can be shared out among them.
"""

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
from polaract.polarization.reduce import Size, within
from polaract.polarization.views import Picture, View, render, titled
from polaract.recognizers.bundle import Card
from polaract.recognizers.session import Session
from polaract.recognizers.taught import features
from polaract.recognizers.taught.descriptors import COLUMNS, PLACES, ROWS, Places
from polaract.recognizers.taught.features import ClipSum, Vectors
from polaract.recognizers.taught.recognizer import FrameEncoder, Taught

_TILES, _ACROSS, _TILE = 8, 4, Size(320, 320)
_CHART_HEIGHT = 110


@dataclass(frozen=True)
class Moment:
    time_s: float
    picture: Picture
    heat: NDArray[np.float32]  # (ROWS, COLUMNS): the evidence in each cell.


@dataclass(frozen=True)
class Explanation:
    label: str
    score: float
    times_s: NDArray[np.float64]
    evidence: NDArray[np.float64]  # Of each frame. Below 0, it speaks against the label.
    moments: list[Moment]  # Spread evenly over the evidence, and not over the clip.

    def picture(self) -> Picture:
        """The moments with their evidence in colour, above a chart of the evidence over time."""
        hottest = max(float(moment.heat.max()) for moment in self.moments)
        tiles = [_tile(moment, hottest) for moment in self.moments]
        grid = np.vstack([np.hstack(tiles[at : at + _ACROSS]) for at in range(0, _TILES, _ACROSS)])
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
    if model.network or not (encoder := model.encoder):
        raise SettingError(
            f"{bundle} reads a network's features, which don't say where in the picture they are; "
            "only a model that was taught without --features can be explained"
        )
    if label is not None and label not in card.labels:
        raise SettingError(f"--label {label}: the model's labels are {', '.join(card.labels)}")

    sampled = longest_run(frames, card.fps)

    def described() -> Iterator[tuple[Frame, Vectors, Places]]:
        run = FrameEncoder(model)
        for frame in sampled():
            vector = run.update(frame.reduced(card.reduction))
            yield frame, vector, Places._make(x[0] for x in run.places)

    clip, times_s, motion = ClipSum(), [], []
    for frame, vector, places in described():
        times_s.append(frame.time_s)
        motion.append(features.motion_of(places.weights))
        clip.add(vector, motion[-1][None])
    answer = model.predicted(model.clip_head, clip.vectors())
    label = label or answer.label
    slopes = _slopes(bundle, card.labels.index(label), clip.vectors(), model.method.faint)
    parts = clip.weights(np.cumsum(motion) - np.divide(motion, 2))

    def worth(position: int, vectors: Vectors) -> NDArray[Any]:
        """(frames, kinds)"""
        return np.asarray((vectors * np.tensordot(parts[:, position], slopes, 1)).sum(2))

    evidence = np.array([worth(at, x).sum() for at, (_, x, _) in enumerate(described())])
    reached = np.cumsum(evidence.clip(min=0) + 1e-9)
    steps = np.arange(_TILES)
    marks = np.searchsorted(reached, (steps + 0.5) / _TILES * reached[-1])
    # A frame with much evidence is shown once, and followed by the next.
    shown = (np.maximum.accumulate(marks - steps) + steps).clip(max=len(reached) - 1).tolist()
    moments = {}
    for at, (frame, _, places) in enumerate(described()):
        if at in shown:
            heat = _heat(places, worth(at, _place_vectors(encoder, places)))
            picture = render(within(frame.planes(), _TILE), View.INTENSITY)
            moments[at] = Moment(frame.time_s, picture, heat)
    return Explanation(
        label, answer.scores[label], np.array(times_s), evidence, [moments[at] for at in shown]
    )


def _slopes(bundle: Path, label: int, vectors: Vectors, faint: list[float]) -> Vectors:
    """What a unit of each entry of the clip's vectors adds to the label's lead over the others."""
    tensors = onnx.load(bundle / features.CLIP_HEAD).graph.initializer
    [weights] = (onnx.numpy_helper.to_array(x) for x in tensors if x.name == "weights")
    normalised = features.normalised(vectors, faint)
    lead = (weights[label] - weights.mean(0)).reshape(normalised.shape)
    # An entry near 0 is the rest of parts that cancel, and mustn't blow them up.
    sizes = abs(vectors) + 0.1 * abs(vectors).mean(2, keepdims=True) + 1e-9
    return np.asarray((lead * abs(normalised))[..., :-1] / sizes)


def _place_vectors(encoder: Session, places: Places) -> Vectors:
    """Each place's own part of the frame's vector."""
    each = Places._make(part[None].repeat(PLACES, 0) for part in places)
    alone = each.weights * np.eye(PLACES, dtype=np.float32)[:, None]
    return features.encode(encoder, each._replace(weights=alone))


def _heat(places: Places, evidence: NDArray[Any]) -> NDArray[np.float32]:
    heat, (columns, rows) = np.zeros((ROWS, COLUMNS), np.float32), places.cells.T
    for down, right in np.ndindex(2, 2):
        np.add.at(heat, (rows + down, columns + right), evidence / 4)
    return heat


def _tile(moment: Moment, hottest: float) -> Picture:
    height, width = moment.picture.shape[:2]
    size = (_TILE.width, min(max(round(_TILE.width * height / width), 40), 2 * _TILE.height))
    heat = cv2.resize(moment.heat, size, interpolation=cv2.INTER_CUBIC) / max(hottest, 1e-9)
    heat = heat.clip(0, 1)
    colours = cv2.applyColorMap((255 * heat).astype(np.uint8), cv2.COLORMAP_TURBO)
    opacity = 0.6 * heat[..., None] ** 0.7
    mixed = cv2.resize(moment.picture, size) * (1 - opacity) + colours * opacity
    return titled(mixed.astype(np.uint8), f"{moment.time_s:.2f} s")
