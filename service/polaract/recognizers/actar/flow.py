"""Optical flow between two pictures: OpenCV's DIS, or a user's model such as GMA or RAFT."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from polaract.errors import BundleError
from polaract.recognizers.actar.picture import Box, Grey, as_batch, thumbnail, trunk_of
from polaract.session import Session

_WIDTH = 320
_NOISE_PIXELS = 0.4


class Flow:
    """A model's graph takes two pictures, (1, 3, H, W) from 0 to 255. Its last output is the flow,
    (1, 2, H, W) in pixels."""

    def __init__(self, session: Session | None) -> None:
        if session and [len(shape) for shape in session.inputs.values()] != [4, 4]:
            raise BundleError("a flow model takes two pictures of shape (1, 3, H, W)")
        self._session = session

    def __call__(self, before: Grey, after: Grey, coarse: bool = False) -> "Field":
        """`coarse` stops DIS at the half size at which it matches patches, and skips smoothing."""
        shrink = 2 if coarse and not self._session else 1
        height, width = (
            max(round(_WIDTH / shrink * side / max(after.shape) / 8), 4) * 8 for side in after.shape
        )
        size = height, width
        size = self._session.picture_size(size) if self._session else size
        pair = map(thumbnail, (before, after)) if shrink > 1 else (before, after)
        a, b = (cv2.resize(x, size[::-1], interpolation=cv2.INTER_AREA) for x in pair)
        # Backwards, so that each vector lies where its thing is now.
        if self._session:
            back = np.moveaxis(self._session.run(255 * as_batch(b), 255 * as_batch(a))[-1][0], 0, 2)
        else:
            dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
            dis.setFinestScale(0 if coarse else 1)
            if coarse:
                dis.setVariationalRefinementIterations(0)
                dis.setGradientDescentIterations(8)
            back = dis.calc(b, a, None)  # type: ignore[call-overload]
        return Field(-back, np.divide(after.shape, back.shape[:2])[::-1], shrink)


class Field:
    """Flow at a size of its own. Boxes and results are in the picture's pixels."""

    def __init__(self, vectors: NDArray[Any], scale: NDArray[Any], shrink: int) -> None:
        self._vectors, self._scale, self._shrink = vectors, scale, shrink
        self._camera = np.median(vectors[::4, ::4], axis=(0, 1))

    def amount(self, box: Box) -> float:
        """Motion against the background, summed over the box. A mean would favour small ones."""
        speeds = self._shrink * np.linalg.norm(self._within(box) - self._camera, axis=1)
        return float((speeds - _NOISE_PIXELS).clip(min=0).sum()) * self._shrink**2

    def shift(self, box: Box) -> NDArray[Any]:
        """How far the body in the box has come."""
        trunk, shift = trunk_of(box), np.zeros(2)
        for _ in range(3):  # The vectors lie at the new place, which is yet to be found.
            if len(vectors := self._within(trunk + np.tile(shift, 2))):
                shift = np.median(vectors, axis=0) * self._scale
        return shift

    def _within(self, box: Box) -> NDArray[Any]:
        left, top, right, bottom = np.round(box / np.tile(self._scale, 2)).clip(min=0).astype(int)
        return self._vectors[top:bottom, left:right].reshape(-1, 2)
