"""The paper's picture of an action: key poses drawn on their crops, side by side."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from polaract.polarization.views import Picture
from polaract.recognizers.actar.actor import Tracklet
from polaract.recognizers.actar.picture import cropped, framing
from polaract.recognizers.actar.poses import LIMBS, Pose

BORDER = 3
_LEFT, _RIGHT, _TRUNK = (255, 160, 0), (0, 120, 255), (60, 255, 60)
_COLOURS = [_LEFT, _LEFT, _RIGHT, _RIGHT] * 2 + [_TRUNK] * 4


def grid(actor: Tracklet, keys: Sequence[int], side: int, square: bool) -> Picture:
    """(side, side, 3). Black borders keep a kernel from reading two crops as one.

    Tiles that aren't square are twice as tall as wide. They shrink a kick or a punch to fit it in.
    """
    rows = max(round(math.sqrt(len(keys) / (1 if square else 2))), 1)
    columns = math.ceil(len(keys) / rows)
    width, height = side // columns - 2 * BORDER, side // rows - 2 * BORDER
    canvas = np.zeros((side, side, 3), np.uint8)
    for place, key in enumerate(keys):
        frame = framing(actor.boxes[key], width, height, margin=1.05)
        tile = np.dstack([cropped(actor.frames[key].picture, frame, width, height)] * 3)
        draw_pose(tile, (actor.poses[key, :, :2] - frame[:, 2]) / frame[0, 0])
        top, left = np.multiply(divmod(place, columns), (side // rows, side // columns)) + BORDER
        canvas[top : top + height, left : left + width] = tile
    return canvas


def draw_pose(picture: Picture, pose: Pose, colour: tuple[int, int, int] | None = None) -> None:
    points = np.round(pose[:, :2]).clip(-1e4, 1e4).astype(int).tolist()
    for (a, b), own in zip(LIMBS, _COLOURS, strict=True):
        cv2.line(picture, points[a], points[b], colour or own, 2, cv2.LINE_AA)
    cv2.circle(picture, points[0], 3, colour or _TRUNK, -1, cv2.LINE_AA)
