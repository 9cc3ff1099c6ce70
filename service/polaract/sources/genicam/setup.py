"""Putting a camera into a state in which its pixels mean what we take them to mean."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from polaract.errors import CameraError
from polaract.polarization.layouts import SONY_CELL, Cell, Layout, shifted
from polaract.polarization.pixel_formats import PixelFormat, pixel_format
from polaract.sources.genicam.features import Features
from polaract.sources.source import CaptureSettings, camera_cell

if TYPE_CHECKING:
    from polaract.config import GenicamSource

_LUT_MODES = ("LUTMode", "JAILUTMode")  # JAI's one switch for both gamma and look-up table.
# In order, and under each name that makers use. Every Ethernet link carries 1500 bytes.
_DEFAULTS: list[tuple[str, str | float]] = [
    ("AcquisitionMode", "Continuous"),
    ("Gamma", 1.0),
    ("GammaEnable", "false"),
    ("LUTEnable", "false"),
    *((name, "Off") for name in _LUT_MODES),
    ("GevSCPSPacketSize", 1500),
    ("StreamPacketResendEnable", "true"),
    ("AcquisitionFrameRateEnable", "true"),
    ("AcquisitionFrameRateEnabled", "true"),
    ("mvAcquisitionFrameRateEnable", "On"),
]
_RATES = ("AcquisitionFrameRate", "AcquisitionFrameRateAbs")
_EXPOSURES = ("ExposureTime", "ExposureTimeAbs")  # In microseconds.
_MIXERS = ("BinningHorizontal", "BinningVertical", "DecimationHorizontal", "DecimationVertical")


@dataclass(frozen=True)
class Setup:
    format: PixelFormat
    layout: Layout
    cell: Cell
    sensor_cell: Cell | None  # Where a planar format's angles came from. Its offsets are in cells.
    width: int
    height: int
    triggered: bool


class FrameRate:
    """Keeps the camera at the rate that is wanted, unless the user's features set one."""

    def __init__(self, features: Features, wishes: dict[str, str], wanted: CaptureSettings) -> None:
        self._features, self._wanted = features, wanted
        self._users_rate, self._users_exposure = _among(wishes, _RATES), _among(wishes, _EXPOSURES)
        self._followed_fps: float | None = None  # None where the rate isn't ours to set.
        self.period_s = 0.0

    @property
    def outdated(self) -> bool:
        return self._followed_fps not in (None, self._wanted_fps)

    @property
    def locked(self) -> bool:
        return not any(map(self._features.writable, _RATES))

    @property
    def _wanted_fps(self) -> float:
        return max(self._wanted.fps, self._wanted.least_fps)

    def follow(self) -> None:
        """Sets the wanted rate, as nearly as the camera and the user's exposure allow."""
        fps = self._wanted_fps
        if self._users_exposure and (exposure_us := self._read(_EXPOSURES)):
            fps = min(fps, 1e6 / exposure_us)  # Some cameras would shorten the exposure to fit.
        self._offer(fps)
        self._followed_fps = None if self.locked else self._wanted_fps
        self._note_period()

    def set_exposure(self, name: str, text: str) -> None:
        """The rate limits the exposure, so it is at its lowest meanwhile."""
        self._offer(0)
        try:
            self._features.require(name, text)
        finally:
            self.follow()

    def settle(self) -> None:
        """Call it last, because the range of rates depends on the format, size and exposure."""
        self.follow()
        if self._users_rate:
            # The exposure is read back once more, in case this rate has shortened it.
            for name, text in (self._users_rate | self._users_exposure).items():
                self._features.require(name, text)
            self._followed_fps = None
            self._note_period()

    def _offer(self, fps: float) -> None:
        for name in _RATES:
            self._features.offer(name, fps)

    def _note_period(self) -> None:
        self.period_s = 1 / (self._read(_RATES) or 1)

    def _read(self, names: tuple[str, ...]) -> float | None:
        return next(filter(None, map(self._features.get, names)), None)


def set_up(
    features: Features, rate: FrameRate, source: GenicamSource, wanted: CaptureSettings
) -> Setup:
    _set_defaults(features, source.layout)
    if exposures := _among(source.features, _EXPOSURES):
        features.offer("ExposureAuto", "Off")
    for name, text in source.features.items():
        if name in exposures:
            rate.set_exposure(name, text)
        elif name not in _among(source.features, _RATES):
            features.require(name, text)
    rate.settle()
    form = _usable_format(features)
    layout = _layout(features.get("PixelFormat"), form, source.layout, wanted.polarized)
    if layout is not Layout.INTENSITY:
        _check_linear_and_unmixed(features)
    cell = camera_cell(layout, source.cell, SONY_CELL if form.planar else wanted.cell)
    sensor_cell = None
    if layout.is_mosaic:
        odd = (features.get(f"Offset{axis}", 0) % 2 and not form.planar for axis in "XY")
        columns, rows = (
            bool(features.get(f"Reverse{axis}")) != x for axis, x in zip("XY", odd, strict=True)
        )
        cell, sensor_cell = (shifted(x, columns=columns, rows=rows) for x in (cell, SONY_CELL))
    size = features.get("Width"), features.get("Height")
    return Setup(
        form, layout, cell, sensor_cell, *size, triggered=features.get("TriggerMode") == "On"
    )


def _among(wishes: dict[str, str], names: tuple[str, ...]) -> dict[str, str]:
    return {name: text for name, text in wishes.items() if name.lower() in map(str.lower, names)}


def _set_defaults(features: Features, layout: Layout | None) -> None:
    for trigger in features.choices("TriggerSelector") or [""]:
        features.offer("TriggerSelector", trigger)
        features.offer("TriggerMode", "Off")
    features.offer("TriggerSelector", "FrameStart")
    if layout not in (None, Layout.INTENSITY):
        computed = _computed_components(features)
        for component in [*computed, "Raw"] if computed else []:
            features.offer("ComponentSelector", component)
            features.offer("ComponentEnable", str(component == "Raw"))
    for name, value in _DEFAULTS:
        features.offer(name, value)


def _computed_components(features: Features) -> list[str]:
    """IDS's cameras send the mosaic as the component Raw, and computed pictures as the others."""
    components = features.choices("ComponentSelector")
    return [name for name in components if name != "Raw"] if "Raw" in components else []


def _usable_format(features: Features) -> PixelFormat:
    name = features.get("PixelFormat", "")
    if form := pixel_format(name):
        return form
    usable = ", ".join(filter(pixel_format, features.choices("PixelFormat")))
    raise CameraError(f"{name} doesn't hold the four angles; set PixelFormat to one of {usable}")


def _layout(name: str, form: PixelFormat, given: Layout | None, polarized: bool) -> Layout:
    if form.layout is None:
        if given is None and polarized:
            raise CameraError(
                f"{name} could be a mosaic or plain video; "
                "set the source's layout to mosaic, color-mosaic, quad or intensity"
            )
        if given in (Layout.ANGLES, Layout.PHSPD):
            raise CameraError(f"{name} has one value a pixel, so its layout can't be {given}")
        # A Bayer pattern under a mosaic can only be the colour sensor's.
        return (
            Layout.COLOR_MOSAIC
            if form.bayer and given is Layout.MOSAIC
            else given or Layout.INTENSITY
        )
    return Layout.INTENSITY if given is Layout.INTENSITY else form.layout


def _check_linear_and_unmixed(features: Features) -> None:
    for name in _MIXERS:
        if (value := features.get(name, 1)) > 1:
            raise CameraError(f"{name} is {value}, which mixes the angles; set it to 1 in features")
    for component in _computed_components(features):
        features.offer("ComponentSelector", component)
        enabled = features.get("ComponentEnable")
        features.offer("ComponentSelector", "Raw")
        if enabled:
            raise CameraError(f"the component {component} doesn't hold the four angles; enable Raw")
    lut_modes = {name: mode for name in _LUT_MODES if (mode := features.get(name))}
    for name, mode in lut_modes.items():
        if mode != "Off":
            raise CameraError(f"{name} is {mode}, which distorts polarization; set it to Off")
    if features.get("LUTEnable"):
        raise CameraError("a look-up table distorts polarization; set LUTEnable to false")
    if features.get("GammaEnable", not lut_modes) and abs(features.get("Gamma", 1) - 1) > 0.01:
        raise CameraError("gamma distorts polarization; set Gamma to 1 or GammaEnable to false")
