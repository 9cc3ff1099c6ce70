"""The grey picture that the pretrained networks look at, and cutting boxes out of it."""

from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from polaract.polarization.reduce import Reduced, unpadded

Grey: TypeAlias = NDArray[Any]
"""(H, W) uint8."""

Box: TypeAlias = NDArray[Any]
"""(4,): left, top, right and bottom, in pixels."""

_DARK = 0.3
_THUMBNAIL_SIDE = 160


def grey_of(frame: Reduced) -> Grey:
    """Without the frame's padding. A camera's linear light is lifted, as a photograph's is."""
    plane = unpadded(frame)[0] if len(frame) == 1 else frame.mean(0).astype(np.uint16)
    levels: Grey = cv2.convertScaleAbs(plane, alpha=1 / 257)
    mean = max(cv2.mean(levels)[0], 1) / 255
    if mean >= _DARK:
        return levels
    gamma = max(np.log(_DARK) / np.log(mean), 0.4)
    return np.asarray(np.round(255 * (plane / np.float32(65535)) ** np.float32(gamma)), np.uint8)


def thumbnail(picture: Grey) -> Grey:
    """About 160 pixels long. Shrinking by a whole number is several times as fast."""
    shrink = max(min(round(max(picture.shape) / _THUMBNAIL_SIDE), *picture.shape), 1)
    return cv2.resize(picture, None, None, 1 / shrink, 1 / shrink, cv2.INTER_AREA)


def trunk_of(box: Box) -> Box:
    """The middle of a person's box, which moves with the body. Limbs don't."""
    return np.asarray(box + np.tile(box[2:] - box[:2], 2) * (0.25, 0.15, -0.25, -0.4))


def framing(box: Box, width: int, height: int, margin: float) -> NDArray[np.float64]:
    """The (2, 3) map from a width x height crop, centred on the box, to the picture."""
    scale = margin * max((box[2] - box[0]) / width, (box[3] - box[1]) / height, 1e-3)
    x, y = (box[:2] + box[2:] - scale * np.array([width, height])) / 2
    return np.array([[scale, 0, x], [0, scale, y]])


def cropped(picture: Grey, frame: NDArray[np.float64], width: int, height: int) -> Grey:
    if (scale := frame[0, 0]) > 1.5:
        picture = cv2.blur(picture, (round(scale) | 1,) * 2)
    return cv2.warpAffine(
        picture, frame, (width, height), None, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    )


def as_batch(picture: Grey) -> NDArray[np.float32]:
    """(1, 3, H, W) from 0 to 1."""
    return np.repeat(picture[None, None] / np.float32(255), 3, axis=1)
