"""Known light through the real protocol, in each format and camera setting."""

from contextlib import closing

import numpy as np
import pytest

from polaract.clips.frame import Frame
from polaract.config import GenicamSource
from polaract.errors import CameraError
from polaract.polarization.stokes import aop_degrees, dop, stokes
from polaract.sources.genicam.camera import capture
from polaract.sources.source import Demand
from tests.gige.features import PIXEL_FORMATS
from tests.gige.rig import Camera
from tests.samples import light, mosaic, packed

USABLE = [name for name in PIXEL_FORMATS if not any(x in name for x in ("Dolp", "Aolp", "Stokes"))]
SETTINGS = [
    {},
    {"ReverseX": True},
    {"ReverseY": True},
    {"ReverseX": True, "ReverseY": True},
    {"OffsetX": 1},
    {"OffsetY": 3, "ReverseX": True},
    {"OffsetX": 1, "ReverseX": True},
]


def sending(name="PolarizeMono8", settings=None, padding=0, **options):
    """A 32x16 camera that sees light polarized at 30 degrees, as its sensor would deliver it."""
    settings = settings or {}
    depth = name[len(name.rstrip("Packedp").rstrip("0123456789")) :]
    planes = light(30, 0.6, 0.55 * 2 ** int(depth[:2]))[:, None, None] * np.ones((20, 36))
    if "Bayer" in name:
        planes *= np.tile([[0.5, 1], [1, 0.3]], (10, 18))
    picture = np.moveaxis(planes, 0, 2) if "Angles" in name else mosaic(planes)
    picture = picture[
        :: -1 if settings.get("ReverseY") else 1, :: -1 if settings.get("ReverseX") else 1
    ]
    picture = picture[settings.get("OffsetY", 0) :, settings.get("OffsetX", 0) :][:16, :32].round()
    payload = b"".join(packed(row, depth) + b"\xff" * padding for row in picture)
    return Camera([payload], 32, 16, name, padding_x=padding, features=settings, **options)


def first_frame(producer, fps=50, **settings):
    source = GenicamSource(type="genicam", producer=producer, **settings)
    with closing(capture(source, Demand(fps, polarized=True))) as feed:
        for item in feed:
            if isinstance(item, CameraError):
                raise item
            if isinstance(item, Frame):
                return item


def assert_right(frame):
    vector = stokes(frame.planes())
    assert np.allclose(aop_degrees(vector), 30, atol=1)
    assert np.allclose(dop(vector), 0.6, atol=0.02)
    assert frame.saturated_share() in (0, None)


@pytest.mark.parametrize("name", USABLE)
def test_each_format_gives_the_true_angle(producer, name, request):
    """The settings take turns, unless --exhaustive asks for each with each."""
    place = USABLE.index(name)
    exhaustive = request.config.getoption("--exhaustive")
    for turn in range(len(SETTINGS)) if exhaustive else [place % len(SETTINGS)]:
        with sending(name, SETTINGS[turn], padding=(0, 5, 8)[(place + turn) % 3]):
            assert_right(first_frame(producer, layout=None if "Polar" in name else "mosaic"))


def test_a_camera_left_in_a_bad_state_is_put_right(producer):
    left = {"TriggerMode": "On", "AcquisitionMode": "SingleFrame", "Gamma": 2.2, "LUTEnable": True}
    with sending(settings=left | {"GevSCPSPacketSize": 9000}) as camera:
        assert_right(first_frame(producer, fps=12.5))
        assert [camera.read(name) for name in left] == ["Off", "Continuous", 1, False]
        assert camera.read("GevSCPSPacketSize") <= 1500
        assert camera.read("AcquisitionFrameRate") == pytest.approx(12.5, rel=0.01)


def test_the_users_features_win_and_may_be_rounded(producer):
    wishes = {"exposuretime": "1234.6", "AcquisitionFrameRate": "30", "PixelFormat": "polarized8"}
    with sending() as camera:
        first_frame(producer, features=wishes)
        assert (camera.read("ExposureTime"), camera.read("PixelFormat")) == (1235, "Polarized8")
        assert camera.read("AcquisitionFrameRate") == pytest.approx(30, rel=0.01)


def test_a_feature_that_is_lacking_matters_only_if_asked_for(producer):
    with sending(without=["Gamma", "LUTEnable", "ReverseX", "TriggerSelector", "BinningVertical"]):
        assert_right(first_frame(producer))
        with pytest.raises(CameraError, match=r"features\.Gamma: the camera has no such feature"):
            first_frame(producer, features={"Gamma": "1"})


@pytest.mark.parametrize(
    ("power_on", "settings", "words"),
    [
        ({"BinningHorizontal": 2}, {}, "BinningHorizontal is 2"),
        ({"DecimationVertical": 2}, {}, "DecimationVertical is 2"),
        ({"PixelFormat": "PolarizedDolp_Mono8"}, {}, "set PixelFormat to one of .*PolarizeMono8"),
        ({"PixelFormat": "Mono8"}, {}, "set the source's layout"),
        ({}, {"features": {"GammaEnable": "true", "Gamma": "2"}}, "gamma distorts"),
        ({}, {"features": {"ExposureTme": "5"}}, "did you mean ExposureTime"),
        ({}, {"features": {"TriggerMode": "Maybe"}}, "expected one of Off, On"),
        ({}, {"features": {"AcquisitionFrameRate": "9999"}}, "expected 0.1 to"),
        ({}, {"serial": "7"}, "found: 2041"),
    ],
)
def test_what_would_spoil_the_angles_is_refused_by_name(producer, power_on, settings, words):
    with sending(settings=power_on), pytest.raises(CameraError, match=words):
        first_frame(producer, **settings)
