"""A sensor's calibration file, and giving frames its correction or that of a black level."""

import zipfile
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Self

import numpy as np

from polaract.clips.frame import Frame
from polaract.errors import ClipError
from polaract.files import replacing
from polaract.polarization.correction import Correction
from polaract.polarization.layouts import Layout, Pixels

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Calibration:
    """Its maps have the shape of the sensor's pixels, and are as for `Correction`."""

    dark: Pixels
    gain: Pixels
    bad: Pixels
    layout: str
    stored_bits: int  # Of the number type.
    bits: int  # How many of those the camera used, or 0 if that is unknown.

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with path.open("rb") as stored, np.load(stored) as file:
                if (version := int(file["format_version"])) != FORMAT_VERSION:
                    raise ClipError(
                        f"{path} is a calibration of format {version}; upgrade polaract"
                    )
                return cls(*(file[field.name][()] for field in fields(cls)))
        except FileNotFoundError:
            raise ClipError(f"the calibration {path} doesn't exist") from None
        except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise ClipError(
                f"{path} is no file that polaract calibrate wrote, or is damaged"
            ) from error

    def write(self, path: Path) -> None:
        with replacing(path) as draft, draft.open("wb") as file:
            np.savez_compressed(file, format_version=FORMAT_VERSION, **vars(self))

    def check(self, frame: Frame) -> None:
        """Raises unless it was made for such frames."""
        pixels = frame.pixels()
        if pixels.shape != self.dark.shape:
            made, found = (f"{x.shape[1]}x{x.shape[0]}x{x.shape[2]}" for x in (self.dark, pixels))
            raise ClipError(
                f"the calibration is for frames of {made} values, and these have {found}; "
                "calibrate with the camera set as it is now"
            )
        if frame.layout not in (self.layout, Layout.INTENSITY):
            raise ClipError(
                f"the calibration is for frames of the layout {self.layout}, and these are "
                f"{frame.layout}. A recording no longer has the sensor's pixels; give black_level"
            )
        told = frame.bits and self.bits and frame.bits != self.bits
        exceeded = self.bits and float(pixels.max()) >= 2 ** int(self.bits)
        if told or exceeded or 8 * pixels.itemsize != self.stored_bits:
            raise ClipError(
                f"the calibration is for values of {self.bits or self.stored_bits} bits, and these "
                "have another depth; calibrate in this pixel format, and give it as pixel_format"
            )


class Calibrator:
    """Gives one clip's or camera's frames their correction, which is checked on the first."""

    def __init__(self, path: Path | None, black_level: float | None) -> None:
        if path and black_level is not None:
            raise ClipError("a calibration holds the black level, so give only one of the two")
        self._path, self._black_level = path, black_level
        self._correction: Correction | None = None

    def __call__(self, frame: Frame) -> Frame:
        if frame.calibrated or not (self._path or self._black_level):
            return frame
        self._correction = self._correction or self._fitted(frame)
        return replace(frame, correction=self._correction, calibrated=True)

    def _fitted(self, frame: Frame) -> Correction:
        pixels = frame.pixels()
        if self._path:
            (calibration := Calibration.read(self._path)).check(frame)
            dark, gain, bad = calibration.dark, calibration.gain, calibration.bad
        else:
            values = np.float32(self._black_level or 0), np.float32(1), False
            dark, gain, bad = (np.broadcast_to(x, pixels.shape) for x in values)
        level, black = float(pixels.mean()), float(dark.mean())
        if 0 < level < black / 2:
            raise ClipError(
                f"the black level is {black:g}, far above the picture's mean of {level:.3g}; "
                "it must be in the counts of this bit depth"
            )
        return Correction(dark, gain, bad, frame.layout)
