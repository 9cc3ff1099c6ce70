"""Noticing a camera that still sends frames but may no longer see its scene.

A frame is dropped only if it surely holds no signal. On any other doubt the model runs on, and the
doubt is reported. The top and bottom of the picture, where cameras burn in a clock, count for
neither a sign of life nor a detail.
"""

import math
from collections import deque
from enum import Enum
from statistics import median
from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from polaract.clips.frame import Frame
from polaract.polarization.layouts import Layout, bare_planes, grey
from polaract.polarization.stokes import dop, stokes

Picture: TypeAlias = NDArray[Any]

# How long nothing new may come. A sensor's noise changes every frame, so a noisy picture that
# repeats is frozen. A codec repeats a still scene until its next keyframe, which has new noise.
NOISY_FROZEN_AFTER_S, FROZEN_AFTER_S, LOSSY_FROZEN_AFTER_S = 0.6, 3.0, 30.0
KNOCK_SHOWN_S = 3.0

_SAMPLES_ACROSS = 96
_THUMBNAIL, _BLOCKS = (24, 12), (12, 12)
_CLOCK_SHARE = 1 / 7  # Of the picture's height, at its top and at its bottom.
_NO_DETAIL, _LITTLE_DETAIL = 0.004, 0.015  # As shares of the mean.
_STEADY = 0.008  # A thumbnail's change from one frame to the next, as a share of its mean.
_CODING_ERROR, _CODING_PEAK = 0.15, 12  # In grey levels, between two codings of one picture.
_CODING_RIPPLE = 0.4  # What a codec leaves in a plain surface.
_MEMORY_S, _DARK_FOR_S = 3.0, 10.0


class Fault(Enum):
    """Why a frame holds no signal."""

    BLACK = "the picture is black"
    WHITE = "the picture is white: the sensor is dazzled"
    FROZEN = "the picture is frozen: every frame is the same"


class Doubt(Enum):
    BLACK = "the picture may have gone black: it is dark, and shows nothing"
    COVERED = "the lens may be covered: the picture shows nothing but a plain surface"
    FROZEN = "the picture may be frozen: nothing in it changes, not even its noise"
    KNOCKED = "the camera may have been knocked: the whole picture moved"

    @property
    def word(self) -> str:
        return self.name.lower()


Finding: TypeAlias = Fault | Doubt | None


class PictureCheck:
    def __init__(self) -> None:
        self.finding: Finding = None
        self.shows_nothing_new = False  # Then the frame differs only by its noise, or by a clock.
        self.interval_s = 0.0  # The least time between two frames that it looks at.
        self._time_s, self._shape = -math.inf, (0, 0)

    def update(self, frame: Frame) -> Finding:
        """Returns what is wrong with the picture, if anything. It looks at each frame once."""
        if frame.time_s > self._time_s + self.interval_s:
            self.finding, self._time_s = self._examine(frame), frame.time_s
        return self.finding

    def _examine(self, frame: Frame) -> Finding:
        samples = _sampled(frame)
        if min(samples.shape) < _THUMBNAIL[1] / (1 - 2 * _CLOCK_SHARE):
            return None
        margin = round(len(samples) * _CLOCK_SHARE)
        middle = samples[margin:-margin]
        thumbnail = cv2.resize(middle, _THUMBNAIL, interpolation=cv2.INTER_AREA)
        if is_first := samples.shape != self._shape:
            self._shape, self._thumbnail = samples.shape, thumbnail
            self._blank, self._frozen, self._knock = _BlankCheck(), _FrozenCheck(), _KnockCheck()
        change, self._thumbnail = _change(self._thumbnail, thumbnail), thumbnail
        blank = self._blank.update(frame, middle, thumbnail, None if is_first else change)
        frozen = self._frozen.update(frame, samples, middle)
        self.shows_nothing_new = self._blank.hidden or bool(frozen and self._frozen.only_ticks)
        knocked = self._knock.update(frame.time_s, samples, change)
        findings = [each for each in (blank, frozen, knocked) if each]
        return min(findings, key=lambda each: isinstance(each, Doubt), default=None)


class _BlankCheck:
    """A blank picture is no trouble if it is the ground on which things were just seen."""

    def __init__(self) -> None:
        self._recent: deque[tuple[float, Picture]] = deque()  # Thumbnails that showed the scene.
        self._seen_s = -math.inf
        self.hidden = False  # Whether something without any detail hides a scene that was seen.

    def update(
        self, frame: Frame, middle: Picture, thumbnail: Picture, change: float | None
    ) -> Finding:
        level, earlier = cv2.mean(thumbnail)[0], self._recent[0][1] if self._recent else None
        contrast, detail = _strength(thumbnail - level), _detail(thumbnail)
        # Motion would pass for noise in the change over time, and fine texture in the change
        # across the picture. So the lesser counts, but for a codec, which repeats its noise.
        noise = math.inf if frame.lossy or change is None else 2 * change * abs(level)
        if contrast < 1.5 * noise:
            noise = min(noise, _pixel_noise(middle) * math.sqrt(thumbnail.size / middle.size))
        blank = contrast <= max(1.5 * noise, _NO_DETAIL * abs(level), _CODING_RIPPLE * frame.lossy)
        blurred = detail < _LITTLE_DETAIL and (
            detail < (_NO_DETAIL if earlier is None else _detail(earlier) / 4)
        )
        self.hidden = False
        if not (blank or blurred):
            self._seen_s = frame.time_s
        elif earlier is None or not _mostly_alike(earlier, thumbnail, noise):
            cause = _cause_of_blank(frame, middle, earlier, blank)
            self.hidden = blank and earlier is not None and cause is Doubt.COVERED
            return cause
        self._recent.append((frame.time_s, thumbnail))
        while self._recent[0][0] < frame.time_s - _MEMORY_S:
            self._recent.popleft()
        long_blank = frame.time_s - self._seen_s > _DARK_FOR_S
        return Doubt.BLACK if long_blank and level <= _top(frame) / 12 else None


class _FrozenCheck:
    def __init__(self) -> None:
        self._known: deque[Picture] = deque(maxlen=6)  # A frozen picture's codings differ a little.
        self._new_s = self._newest_s = 0.0
        self._noisy_frames = 0  # How many frames in a row changed most of their pixels.
        self._samples: Picture | None = None
        self._moves_s = deque([-math.inf] * 3, maxlen=3)  # When anything last changed, anywhere.
        self.only_ticks = False  # Whether that is only its margins, as seldom as a clock.

    def update(self, frame: Frame, samples: Picture, middle: Picture) -> Finding:
        if self._samples is not None and not _coded_alike(self._samples, samples):
            self._moves_s.append(frame.time_s)
        self._samples, self.only_ticks = samples, frame.time_s - self._moves_s[0] > 0.9
        if frame.lossy:
            if not any(_coded_alike(middle, known) for known in self._known):
                self._known.appendleft(middle)
                self.only_ticks = False
                # One new picture may be the same at another quality, so it takes two.
                self._new_s, self._newest_s = self._newest_s or frame.time_s, frame.time_s
            return Doubt.FROZEN if frame.time_s - self._new_s > LOSSY_FROZEN_AFTER_S else None
        changed = np.count_nonzero(middle != self._known[0]) if self._known else 1
        if changed:
            self._known, self._new_s = deque([middle]), frame.time_s
            self._noisy_frames = self._noisy_frames + 1 if changed > middle.size / 2 else 0
        still_s = frame.time_s - self._new_s
        if self._noisy_frames >= 3 and still_s > NOISY_FROZEN_AFTER_S:
            return Fault.FROZEN
        return Doubt.FROZEN if still_s > FROZEN_AFTER_S else None


class _KnockCheck:
    """A steady camera has moved if nothing stays in place. Light and a belt leave some edges."""

    def __init__(self) -> None:
        self._samples: deque[Picture] = deque(maxlen=3)
        self._changes: deque[float] = deque(maxlen=15)
        self._knocked_s = -math.inf

    def update(self, time_s: float, samples: Picture, change: float) -> Finding:
        self._samples.append(samples)
        usual = median(self._changes) if change > _STEADY and len(self._changes) > 4 else math.inf
        self._changes.append(change)
        if usual < min(_STEADY, change / 3):  # One that always shakes is hand-held.
            dimmed = cv2.mean(samples)[0] < cv2.mean(self._samples[1])[0] / 2  # Noise hides all.
            first, second, last = (x - cv2.blur(x, (5, 5)) for x in self._samples)
            stood = _likeness(first, second) > 0.7
            stayed = stood & (_likeness(second, last) > 0.6)
            if stayed.sum() < stood.sum() / 10 and stood.sum() > 10 and not dimmed:
                self._knocked_s = time_s
        return Doubt.KNOCKED if time_s - self._knocked_s < KNOCK_SHOWN_S else None


def _cause_of_blank(frame: Frame, middle: Picture, earlier: Picture | None, blank: bool) -> Finding:
    # Only the 0 degree plane was sampled, which a polarizer can make black or white alone.
    planes = bare_planes(frame.pixels(), frame.layout, frame.cell)
    step = max(planes.shape[2] // _THUMBNAIL[0], 1)
    means = np.median(planes[:, ::step, ::step], axis=(1, 2))
    before = 0 if earlier is None or planes.dtype.kind == "f" else cv2.mean(earlier)[0]
    # A camera turns its gain up in the dark, which then shows as noise.
    dark = means.max() <= max(
        max(_top(frame), before) / 12, 5 * _pixel_noise(middle) * bool(_top(frame))
    )
    if blank and dark:
        return Fault.BLACK
    if blank and planes.dtype.kind != "f" and _top(frame) > means.min() >= 0.97 * _top(frame):
        return Fault.WHITE
    return None if not dark and dop(stokes(means)) > 0.3 else Doubt.COVERED


def _strength(differences: Picture) -> float:
    """Their root mean square, or more if one small thing stands out."""
    spread = cv2.norm(differences) / math.sqrt(differences.size)
    return max(spread, cv2.norm(differences, cv2.NORM_INF) / 4)


def _detail(thumbnail: Picture) -> float:
    """The strength of its edges, as a share of its mean. Uneven light has none."""
    sharp = (thumbnail - cv2.blur(thumbnail, (3, 3)))[1:-1, 1:-1]
    return _strength(sharp) / (abs(cv2.mean(thumbnail)[0]) or 1)


def _pixel_noise(samples: Picture) -> float:
    """From the differences between neighbours, without the largest, which are edges."""
    bends = np.sort(np.abs(np.diff(samples[::3], 2)), axis=None)
    return float(bends[: len(bends) * 4 // 5].mean()) / 1.37  # What noise of 1 gives.


def _change(earlier: Picture, later: Picture) -> float:
    """The change that two thirds of the thumbnail exceed, as a share of its mean, without gain.

    A person or a hand changes part of the picture much, and leaves a third of it alone.
    """
    before, after = earlier.ravel(), later.ravel()
    tiny = 1e-3 * (level := abs(cv2.mean(later)[0])) + 1e-9
    ratios = np.sort((after + tiny) / (np.abs(before) + tiny))
    changes = np.sort(np.abs(after - before * ratios[len(ratios) // 2]))
    return float(changes[len(changes) // 3]) / (level or 1)


def _mostly_alike(earlier: Picture, later: Picture, noise: float) -> bool:
    alike = np.abs(later - earlier) <= 4 * noise + 0.05 * np.abs(earlier)
    return bool(alike.mean() > 0.6)


def _coded_alike(a: Picture, b: Picture) -> bool:
    error = cv2.norm(a, b, cv2.NORM_L1) / a.size
    return error < _CODING_ERROR and cv2.norm(a, b, cv2.NORM_INF) < _CODING_PEAK


def _likeness(a: Picture, b: Picture) -> Picture:
    """The correlation of two pictures in each block."""
    ab, aa, bb = (
        cv2.resize(x, _BLOCKS, interpolation=cv2.INTER_AREA) for x in (a * b, a * a, b * b)
    )
    return np.asarray(ab / (np.sqrt(aa * bb) + 1e-12))


def _sampled(frame: Frame) -> NDArray[np.float32]:
    """Single pixels of the 0 degree plane, on a coarse grid. Averaging would read the frame."""
    pixels = frame.pixels()
    if frame.layout is Layout.QUAD:
        pixels = bare_planes(pixels, frame.layout, frame.cell)[0, ..., None]
    if frame.layout.is_mosaic:
        row, column = divmod(frame.cell.index(0), 2)
        pixels = pixels[row::2, column::2]
    step = max(min(pixels.shape[1] // _SAMPLES_ACROSS, len(pixels) // 18), 1)
    step += step % 2 * (frame.layout is Layout.COLOR_MOSAIC)
    grid = pixels[::step, ::step]
    values = grey(grid) if grid.shape[2] == 3 else grid[..., 0]
    if values.dtype.kind == "f":  # Floats have any magnitude, also one that float32 lacks.
        values = values / (np.abs(values).max() or 1) * 255
    return np.asarray(values, np.float32).copy()


def _top(frame: Frame) -> int:
    """The end of the pixels' range, or the least that it can be. Floats have none."""
    return 0 if frame.pixels().dtype.kind == "f" else int(2 ** (frame.bits or 8))
