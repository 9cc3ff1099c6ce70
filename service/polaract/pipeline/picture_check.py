"""Noticing a camera that still sends frames but no longer sees its scene.

A model would find actions in such pictures. Every measure here is relative to the picture's own
brightness and noise, so a dim scene or a still one is no fault.
"""

import math
from collections import deque
from enum import Enum
from statistics import median
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from polaract.clips.frame import Frame
from polaract.polarization.layouts import Layout, grey

# How long identical frames may last. A sensor's noise changes every frame, so a noisy picture that
# repeats is frozen. A codec can repeat a still scene until its next key frame.
NOISY_FROZEN_AFTER_S, FROZEN_AFTER_S, LOSSY_FROZEN_AFTER_S = 0.6, 3.0, 60.0
KNOCK_SETTLES_S = 1.0

_SAMPLES_ACROSS = 96
_THUMBNAIL = (24, 16)
_LEAST_CONTRAST, _LEAST_DETAIL = 0.005, 0.015  # As shares of the mean.
_STEADY = 0.008  # A thumbnail's change from one frame to the next, as a share of its mean.
_LEAST_SHIFT = 0.008  # As a share of the picture's width.
_LONGEST_KNOCK_S = 60.0  # After that, shaking is taken for how this camera is held.
_MEMORY_S = 10.0


class Fault(Enum):
    BLACK = "the picture is black"
    COVERED = "the picture shows nothing: the lens is covered, or the sensor is dazzled"
    FROZEN = "the picture is frozen: every frame is the same"
    KNOCKED = "the camera was knocked: the whole picture moved"


class PictureCheck:
    def __init__(self) -> None:
        self.fault: Fault | None = None
        self.interval_s = 0.0  # The least time between two frames that it looks at.
        self._samples: NDArray[Any] = np.zeros((0, 0))
        self._thumbnail: NDArray[Any] = self._samples
        self._time_s = self._changed_s = self._jolted_s = -math.inf
        self._knocked_s = math.inf
        self._changes: deque[float] = deque(maxlen=15)
        self._usual_level = self._usual_detail = 0.0
        self._noisy_frames = 0  # How many frames in a row changed most of their pixels.

    def update(self, frame: Frame) -> Fault | None:
        """Returns what is wrong with the picture, if anything. It looks at each frame once."""
        if frame.time_s > self._time_s + self.interval_s:
            self.fault = self._examine(frame)
        return self.fault

    def _examine(self, frame: Frame) -> Fault | None:
        samples, now_s = _sampled(frame), frame.time_s
        if min(samples.shape) < _THUMBNAIL[1]:
            return None
        thumbnail, level = _thumbnail_of(samples)
        before, self._samples = self._samples, samples
        earlier, self._thumbnail = self._thumbnail, thumbnail
        elapsed_s, self._time_s = now_s - self._time_s, now_s

        comparable = before.shape == samples.shape
        changed = np.count_nonzero(before != samples) if comparable else 0
        if changed or not comparable:
            self._changed_s = now_s
            self._noisy_frames = self._noisy_frames + 1 if changed > samples.size / 2 else 0
        change, most = _changes(earlier, thumbnail) if comparable else (0, 0)

        if self._shows_nothing(frame, level, change, elapsed_s):
            self._changes.clear()
            return Fault.BLACK if _is_dark(frame, level) else Fault.COVERED
        if now_s - self._changed_s > self._frozen_after_s(frame):
            return Fault.FROZEN
        return Fault.KNOCKED if self._is_knocked(before, change, most) else None

    def _frozen_after_s(self, frame: Frame) -> float:
        if frame.lossy:
            return LOSSY_FROZEN_AFTER_S
        return NOISY_FROZEN_AFTER_S if self._noisy_frames >= 3 else FROZEN_AFTER_S

    def _shows_nothing(self, frame: Frame, level: float, change: float, elapsed_s: float) -> bool:
        """Whether the picture is only noise, or has turned both dark and blurred."""
        contrast = cv2.meanStdDev(self._thumbnail)[1].item()
        # Motion would pass for noise in the change over time, and fine texture in the change
        # across the picture. So both measures must agree.
        only_noise = contrast < 2.5 * change and contrast < 1.5 * self._noise()
        if level <= 0 or contrast < _LEAST_CONTRAST or only_noise:
            # Unless the last thing has just left a blank surface, which itself is unchanged.
            as_before = self._changes and change <= max(3 * median(self._changes), _STEADY)
            as_bright = abs(level - self._usual_level) < self._usual_level / 4
            return not (as_before and as_bright) or _is_dark(frame, level)
        sharp = self._thumbnail - cv2.blur(self._thumbnail, (3, 3))
        detail = cv2.meanStdDev(sharp)[1].item()
        blurred = detail < min(self._usual_detail / 3, _LEAST_DETAIL + 2.5 * change)
        if blurred and level < self._usual_level / 2:
            return True
        weight = min(elapsed_s / _MEMORY_S, 1)
        self._usual_level += weight * (level - self._usual_level)
        self._usual_detail += weight * (detail - self._usual_detail)
        return False

    def _is_knocked(self, before: NDArray[Any], change: float, most: float) -> bool:
        """Whether a steady camera has just moved. One that always shakes is hand-held."""
        now_s = self._time_s
        shaking = now_s - self._jolted_s < KNOCK_SETTLES_S
        usual = median(self._changes) if len(self._changes) > 4 else math.inf
        sudden = usual < _STEADY and change > max(3 * usual, _STEADY, most / 20)
        if sudden and (shaking or self._has_moved(before, change)):
            self._jolted_s, self._knocked_s = now_s, self._knocked_s if shaking else now_s
            shaking = True
        if not shaking or now_s - self._knocked_s > _LONGEST_KNOCK_S:
            self._changes.append(change)
        return shaking

    def _has_moved(self, before: NDArray[Any], change: float) -> bool:
        """Whether the picture shifted or became another, which a passing shadow doesn't cause."""
        # On a pattern that repeats, the shift can't be measured, so a large change is enough.
        if change > 4 * _STEADY and change > self._noise():
            return True
        taper = cv2.createHanningWindow(before.shape[::-1], cv2.CV_32F)
        (right, down), _ = cv2.phaseCorrelate(before.copy(), self._samples.copy(), taper)
        shift = np.array([[1, 0, right], [0, 1, down]])
        moved = cv2.warpAffine(before, shift, before.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
        left_over, _ = _changes(_thumbnail_of(moved)[0], self._thumbnail)
        return math.hypot(right, down) > _LEAST_SHIFT * before.shape[1] and left_over < 0.7 * change

    def _noise(self) -> float:
        """The thumbnail's noise, from the differences between neighbouring pixels."""
        samples = self._samples
        pixel_noise = np.diff(samples).std() / math.sqrt(2) / (samples.mean() or 1)
        return float(pixel_noise / math.sqrt(samples.size / self._thumbnail.size))


def _thumbnail_of(samples: NDArray[Any]) -> tuple[NDArray[Any], float]:
    """Returns a small picture whose mean is 1, and the mean that it had."""
    thumbnail = cv2.resize(samples, _THUMBNAIL, interpolation=cv2.INTER_AREA)
    level = cv2.mean(thumbnail)[0]
    return thumbnail / (level if level > 0 else 1), level


def _changes(earlier: NDArray[Any], later: NDArray[Any]) -> tuple[float, float]:
    """Returns the 33rd and 90th percentiles of the change, after removing a change of gain.

    A person or a hand changes part of the picture much, and leaves a third of it alone.
    """
    before, after = earlier.ravel(), later.ravel()
    ratios = np.sort((after + 1e-3) / (np.abs(before) + 1e-3))
    changes = np.sort(np.abs(after - before * ratios[len(ratios) // 2]))
    return float(changes[len(changes) // 3]), float(changes[len(changes) * 9 // 10])


def _sampled(frame: Frame) -> NDArray[np.float32]:
    """Single pixels of the 0 degree plane, on a coarse grid. Averaging would read the frame."""
    pixels = frame.planes()[0, ..., None] if frame.layout is Layout.QUAD else frame.pixels()
    if frame.layout in (Layout.MOSAIC, Layout.COLOR_MOSAIC):
        row, column = divmod(frame.cell.index(0), 2)
        pixels = pixels[row::2, column::2]
    step = max(min(pixels.shape[1] // _SAMPLES_ACROSS, len(pixels) // _THUMBNAIL[1]), 1)
    step += step % 2 * (frame.layout is Layout.COLOR_MOSAIC)
    grid = pixels[::step, ::step]
    values = grey(grid) if grid.shape[2] == 3 else grid[..., 0]
    if values.dtype.kind == "f":  # Floats have any magnitude, also one that float32 lacks.
        values = values / (np.abs(values).max() or 1)
    return np.asarray(values, np.float32).copy()


def _is_dark(frame: Frame, level: float) -> bool:
    pixels = frame.pixels()
    return level <= (0 if pixels.dtype.kind == "f" else 2 ** (frame.bits or 8) / 12)
