"""Where the picture changes. It costs far less than a detection, and says when one is needed."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from polaract.recognizers.actar.picture import Box, Grey, thumbnail, trunk_of

_LEAST_CHANGE, _NOISE_FLOOR = 4, 7  # In grey levels, and times the median change.
_HIGHEST_FLOOR = 32  # Else a change of the whole scene would pass for noise.
_LEAST_MOVING, _LEAST_NEWS = 3, 24  # In a thumbnail's pixels.
_REACH = np.array([-0.4, -0.2, 0.4, 0.15])  # Of limbs and shadow beyond a box, in its heights.
_FASTEST = np.array([-0.35, -0.15, 0.35, 0.15])  # In heights, from one frame to the next.
_LOST_LEVELS = 20  # By how much a lost trunk's best match is worse than a flat patch.
_SPECK, _NEARBY = np.ones((2, 2), np.uint8), np.ones((9, 9), np.uint8)


class Changes:
    """Each picture is compared with the last one that moved, so slow motion adds up."""

    def __init__(self) -> None:
        self._latest: NDArray[Any] = np.zeros((1, 1), np.float32)
        self._earlier: NDArray[Any] = self._latest
        self._changed: NDArray[Any] = np.zeros((1, 1), np.uint8)
        self._dismissed: NDArray[Any] = self._changed
        self._scale = 1.0

    def update(self, picture: Grey) -> bool:
        """Whether anything moved, beyond noise and a change of the whole picture's brightness."""
        now = thumbnail(picture).astype(np.float32)
        self._scale = max(now.shape) / max(picture.shape)
        if now.shape != self._latest.shape:
            self._latest = now
            self._changed = self._dismissed = np.zeros(now.shape, np.uint8)
            return True
        gain = np.median((now[::4, ::4] + 1) / (self._latest[::4, ::4] + 1))
        change = abs(now - gain * self._latest)
        floor = _LEAST_CHANGE + _NOISE_FLOOR * np.median(change[::4, ::4])
        self._changed = (change > min(floor, _HIGHEST_FLOOR)).view(np.uint8)
        if moved := cv2.countNonZero(self._changed) >= _LEAST_MOVING:
            self._earlier, self._latest = gain * self._latest, now
        return moved

    def follow(self, box: Box, shift: NDArray[Any]) -> tuple[NDArray[Any], bool]:
        """Checks the flow's shift of a person who has just moved, since flow loses a runner.

        Gives that shift, or one at which the trunk matches far better, and whether it is lost.
        """
        trunk = trunk_of(box)
        before, corner = self._cut(self._earlier, trunk)
        around, origin = self._cut(self._latest, trunk + _FASTEST * (box[3] - box[1]))
        if not before.size:
            return shift, False
        errors = cv2.matchTemplate(around, before, cv2.TM_SQDIFF) / before.size
        least, _, best, _ = cv2.minMaxLoc(errors)
        x, y = np.round(corner - origin + shift * self._scale).astype(int)
        nearby = errors[max(y - 1, 0) : max(y + 2, 0), max(x - 1, 0) : max(x + 2, 0)]
        if nearby.min(initial=np.inf) > 2 * least + _LEAST_CHANGE**2:
            shift = (origin + best - corner) / self._scale
        return shift, least > before.var() + _LOST_LEVELS**2

    def has_news(self, people: Sequence[Box]) -> bool:
        """Whether something moved away from these people, and away from what was dismissed."""
        return cv2.countNonZero(self._unexplained(people) & ~self._dismissed) >= _LEAST_NEWS

    def dismiss(self, people: Sequence[Box]) -> None:
        """After a detection: what else moves is no person, but a fan, a screen or a tree."""
        self._dismissed = cv2.dilate(self._unexplained(people), _NEARBY)

    def _unexplained(self, people: Sequence[Box]) -> NDArray[Any]:
        changed = cv2.morphologyEx(self._changed, cv2.MORPH_OPEN, _SPECK)
        for box in people:
            self._cut(changed, box + _REACH * (box[3] - box[1]))[0][:] = 0
        return changed

    def _cut(self, small: NDArray[Any], box: Box) -> tuple[NDArray[Any], NDArray[Any]]:
        """A view of the box's part, and its top left corner."""
        left, top, right, bottom = (box * self._scale).round().clip(min=0).astype(int)
        return small[top:bottom, left:right], np.array([left, top])
