"""From frames' vectors to the features that a head reads.

A window's vector is a weighted sum of its frames' vectors. So each frame is encoded once, whatever
the windows, and a stream gives what teaching saw.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from polaract.recognizers.session import Session
from polaract.recognizers.taught.descriptors import Places
from polaract.recognizers.taught.network import VECTOR_LENGTH, NetworkUse
from polaract.settings import Positive

ENCODER_GRAPH, WINDOW_HEAD, CLIP_HEAD = "encoder.onnx", "window_head.onnx", "clip_head.onnx"

Vectors: TypeAlias = NDArray[Any]
"""(frames or windows, kinds, length) float32."""

Window: TypeAlias = tuple[int, int]
"""The frames from so many ago, to just before so many ago: (0, 4) are the newest four."""

_STILLNESS = 0.5


class Method(BaseModel):
    """A taught model's `method`, in its card."""

    model_config = ConfigDict(frozen=True)

    descriptors: int = Field(description="The version of the descriptors")
    windows: list[Window] = Field(min_length=1, description="What the window head reads")
    faint: list[Positive] = Field(description="For each kind, a vector that is half stillness")
    longest_clip_s: Positive = Field(description="Up to this length, a clip is judged as a whole")
    network: NetworkUse | None = Field(default=None, description="If the last kind is a network's")


def encode(encoder: Session, places: Places) -> Vectors:
    """Takes the places of many frames. Kinds that the encoder doesn't read are left out."""
    _, kinds, length = next(iter(encoder.outputs.values()))
    vectors = np.zeros((len(places.weights), kinds, length), np.float32)
    moving = np.flatnonzero(places.weights[:, :kinds].any((1, 2)))
    for start in range(0, len(moving), 16):  # So few stay in the processor's cache.
        some = moving[start : start + 16]
        [vectors[some]] = encoder.run(
            places.descriptors[some, :kinds], places.weights[some, :kinds]
        )
    return vectors


def stillness(frames: int, kinds: int) -> Vectors:
    return np.zeros((frames, kinds, VECTOR_LENGTH), np.float32)


def motion_of(weights: NDArray[Any]) -> NDArray[Any]:
    """How much moved in each frame."""
    return np.asarray(weights.sum(-1).mean(-1))


def window_weights(windows: Sequence[Window]) -> NDArray[np.float32]:
    """(windows, frames): each frame's part in each window's mean. The newest frame is last."""
    ago = np.arange(max(end for _, end in windows))[::-1]
    return np.array([((ago >= a) & (ago < b)) / (b - a) for a, b in windows], np.float32)


class ClipSum:
    """A whole clip's two vectors, in constant memory: its mean, and its order.

    The mean is over as many frames as the motion fills, so that idle time changes nothing. The
    order is the same mean, with frames weighted from -1 at the motion's start to 1 at its end.
    """

    def __init__(self) -> None:
        self._sums: Any = 0.0
        self._motion = self._squares = 1e-9

    def add(self, vectors: Vectors, motion: NDArray[Any]) -> None:
        so_far = self._motion + motion.cumsum() - motion / 2
        weights = np.array([np.ones_like(so_far), so_far], np.float32)
        self._sums = self._sums + pooled(weights, vectors).astype(float)
        self._motion += float(motion.sum())
        self._squares += float(motion @ motion)

    def weights(self, so_far: NDArray[Any]) -> NDArray[Any]:
        """(2, frames): the part in `vectors` of frames before which so much had moved."""
        return np.asarray(self._mixing() @ np.stack([np.ones_like(so_far), so_far]))

    def vectors(self) -> Vectors:
        return pooled(self._mixing(), self._sums).astype(np.float32)

    def _mixing(self) -> NDArray[Any]:
        frames = max(self._motion**2 / self._squares, 1)
        return np.array([[1 / frames, 0], [-1 / frames, 2 / self._motion / frames]])


def pooled(weights: NDArray[Any], vectors: Vectors) -> Vectors:
    return np.asarray(weights @ vectors.reshape(len(vectors), -1)).reshape(-1, *vectors.shape[1:])


def normalised(vectors: Vectors, faint: Sequence[float]) -> Vectors:
    """Signed square roots, at unit length for each kind, and a last entry for stillness.

    A faint vector stays short, since unit length would blow noise up into an action.
    """
    features = np.empty((*vectors.shape[:2], vectors.shape[2] + 1), np.float32)
    roots = abs(vectors)
    size = roots.sum(2, keepdims=True)
    limit = np.array(faint, np.float32)[:, None]
    np.copysign(np.sqrt(roots, out=roots), vectors, out=roots)
    np.multiply(roots, np.sqrt(size) / (size + limit), out=features[..., :-1])
    features[..., -1:] = _STILLNESS * limit / (size + limit)
    return features
