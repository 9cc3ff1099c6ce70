"""Finding people."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from polaract.errors import BundleError
from polaract.recognizers.actar.picture import Grey, as_batch
from polaract.session import Session

MAX_PEOPLE = 20
LEAST_SCORE = 0.1
_FREE_SIZE = (240, 320)


class Detector:
    """Its graph takes (1, 3, H, W) from 0 to 1, and gives (1, N, 5 or 6): a box in the input's
    pixels, a score, and perhaps a class, of which 0 is a person."""

    def __init__(self, session: Session) -> None:
        self._session = session
        [shape, *others], result = session.inputs.values(), next(iter(session.outputs.values()))
        if others or len(shape) != 4 or len(result) != 3 or result[2] not in (5, 6):
            raise BundleError(
                f"a detector maps (1, 3, H, W) to (1, N, 5 or 6); this gives {result}"
            )
        self._size = session.picture_size(_FREE_SIZE)

    def __call__(self, picture: Grey) -> NDArray[Any]:
        """(N, 5): left, top, right, bottom and score, the surest first."""
        scale = min(np.divide(self._size, picture.shape))
        height, width = np.maximum(np.round(np.multiply(picture.shape, scale)), 1).astype(int)
        canvas = np.full(self._size, 114, np.uint8)
        canvas[:height, :width] = cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA)
        found = self._session.run(as_batch(canvas))[0][0]
        found = found[(found[:, 5:] == 0).all(1), :5].astype(float)
        boxes = (found[:, :4] / scale).clip(0, picture.shape[::-1] * 2)
        sizes = boxes[:, 2:] - boxes[:, :2]
        scores = found[:, 4] * (sizes.min(1) > 2)
        kept = cv2.dnn.NMSBoxes(
            np.hstack([boxes[:, :2], sizes]).tolist(), scores.tolist(), LEAST_SCORE, 0.7
        )
        return np.column_stack([boxes, scores])[list(kept)[:MAX_PEOPLE]]
