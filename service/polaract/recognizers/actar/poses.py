"""A person's 17 COCO joints, from BlazePose or from a heatmap model such as HRNet or ViTPose."""

from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from polaract.errors import BundleError
from polaract.recognizers.actar.picture import Box, Grey, as_batch, cropped, framing
from polaract.session import Session

Pose: TypeAlias = NDArray[Any]
"""(17, 3): x and y in the picture's pixels, and a confidence from 0 to 1."""

LIMBS = [
    *((5, 7), (7, 9), (6, 8), (8, 10), (11, 13), (13, 15), (12, 14), (14, 16)),
    *((5, 6), (11, 12), (5, 11), (6, 12)),
]
_BLAZE_JOINTS = [0, 2, 5, 7, 8, 11, 12, 13, 14, 15, 16, 23, 24, 25, 26, 27, 28]
_BLAZE_SIDE, _BLAZE_MARGIN = 256, 1.35
_IMAGENET = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)[..., None, None]


class BlazePose:
    def __init__(self, session: Session) -> None:
        self._session = session

    def __call__(self, picture: Grey, box: Box) -> Pose:
        frame, (landmarks, presence, *_) = self._run(picture, box)
        joints = landmarks.reshape(-1, 5)[_BLAZE_JOINTS]
        in_view = 1 / (1 + np.exp(-joints[:, 4].clip(-30, 30)))
        return _placed(joints[:, :2], in_view * presence.item(), frame)

    def mask(self, picture: Grey, box: Box) -> NDArray[np.bool_]:
        frame, (*_, logits) = self._run(picture, box)
        side = (_BLAZE_SIDE,) * 2
        return np.asarray(cv2.warpAffine(logits.reshape(side), frame, picture.shape[::-1]) > 0)

    def _run(self, picture: Grey, box: Box) -> tuple[NDArray[Any], list[NDArray[Any]]]:
        frame = framing(box, _BLAZE_SIDE, _BLAZE_SIDE, _BLAZE_MARGIN)
        crop = cropped(picture, frame, _BLAZE_SIDE, _BLAZE_SIDE)
        return frame, self._session.run(as_batch(crop))


class HeatmapPose:
    """Its graph takes (1, 3, H, W), normalized as for ImageNet, and gives (1, 17, h, w)."""

    def __init__(self, session: Session) -> None:
        shape = next(iter(session.outputs.values()))
        if (
            len(session.inputs) != 1
            or len(shape) != 4
            or (isinstance(shape[1], int) and shape[1] != 17)
        ):
            raise BundleError(
                f"a pose model maps (1, 3, H, W) to (1, 17, h, w); this gives {shape}"
            )
        self._session = session
        self._height, self._width = session.picture_size((256, 192))

    def __call__(self, picture: Grey, box: Box) -> Pose:
        frame = framing(box, self._width, self._height, margin=1.25)
        crop = as_batch(cropped(picture, frame, self._width, self._height))
        maps = self._session.run((crop - _IMAGENET[0]) / _IMAGENET[1])[0][0]
        y, x = np.unravel_index(maps.reshape(17, -1).argmax(1), maps.shape[1:])
        # A quarter of a cell towards the higher neighbour, as these models are evaluated.
        around, joint = np.pad(maps, ((0, 0), (1, 1), (1, 1)), "edge"), np.arange(17)
        right = np.sign(around[joint, y + 1, x + 2] - around[joint, y + 1, x])
        down = np.sign(around[joint, y + 2, x + 1] - around[joint, y, x + 1])
        points = np.column_stack([x + right / 4, y + down / 4]) * self._width / maps.shape[2]
        return _placed(points, maps.max((1, 2)).clip(0, 1), frame)


def pose_model(session: Session) -> BlazePose | HeatmapPose:
    return BlazePose(session) if "blazepose_landmarks" in session.outputs else HeatmapPose(session)


def confidence(poses: NDArray[Any]) -> NDArray[Any]:
    """Of (..., 17, 3): the mean over the body's twelve joints."""
    return np.asarray(poses[..., 5:, 2].mean(-1))


def _placed(points: NDArray[Any], sureness: NDArray[Any], frame: NDArray[Any]) -> Pose:
    return np.column_stack([points * frame[0, 0] + frame[:, 2], sureness])
