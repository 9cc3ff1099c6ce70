"""Known light through the real protocol, in each format and camera setting."""

import ctypes

import pytest

import polaract
from polaract.errors import CameraError
from polaract.polarization.layouts import SONY_CELL
from tests.gige.features import PIXEL_FORMATS
from tests.gige.known_light import assert_right, first_frame, sending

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


def test_a_rates_switch_is_no_rate_and_a_models_cell_is_not_the_cameras(producer):
    wishes = {"AcquisitionFrameRateEnable": "true"}
    with sending() as camera:
        assert_right(first_frame(producer, 12.5, (0, 45, 90, 135), cell=SONY_CELL, features=wishes))
        assert camera.read("AcquisitionFrameRate") == pytest.approx(12.5, rel=0.01)


@pytest.mark.parametrize(
    ("fps", "wishes", "true_fps"),
    [
        (10, {}, 10),
        (25, {}, 16.67),
        (25, {"AcquisitionFrameRate": "5"}, 5),
        (25, {"AcquisitionFrameRate": "5", "Gamma": "1"}, 5),
    ],
)
def test_a_long_exposure_is_taken_whatever_the_rate_was(producer, fps, wishes, true_fps):
    exposure = {"ExposureTime": "60000"}
    automatic, locks = {"ExposureAuto": "Continuous"}, {"ExposureTime": "ExposureAuto"}
    with sending(settings=automatic, locks=locks, fps=25) as camera:
        in_order = wishes | exposure if "Gamma" in wishes else exposure | wishes
        first_frame(producer, fps, features=in_order)
        assert camera.read("ExposureTime") == 60000
        assert camera.read("AcquisitionFrameRate") == pytest.approx(true_fps, rel=0.01)


def test_the_streams_features_are_set_too(producer, monkeypatch):
    resending = ctypes.c_bool.in_dll(ctypes.CDLL(producer), "resend_enabled")
    with sending():
        first_frame(producer)
        assert resending.value
        first_frame(producer, features={"streampacketresendenable": "off"})
        assert not resending.value
        monkeypatch.setenv("RIG_FAULT", "no stream XML")
        assert_right(first_frame(producer))


def test_an_ids_camera_is_switched_to_its_raw_component(producer):
    with sending("Mono8", {"ComponentSelector": "Intensity", "ComponentEnable": "Intensity"}):
        assert_right(first_frame(producer, layout="mosaic"))


def test_a_jai_cameras_gamma_counts_only_while_its_lut_mode_is_on(producer):
    left = {"LUTMode": "LUT", "Gamma": 0.45, "ReverseY": True}
    lacking, locks = ["GammaEnable", "LUTEnable"], {"Gamma": "ReverseY"}
    with sending(settings=left, without=lacking, locks=locks) as camera:
        assert_right(first_frame(producer))
        assert (camera.read("LUTMode"), camera.read("Gamma")) == ("Off", pytest.approx(0.45))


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
        ({}, {"models_cell": (0, 45, 90, 135)}, "set the source's `cell`"),
        ({"LUTMode": "Off"}, {"features": {"LUTMode": "Gamma"}}, "LUTMode is Gamma"),
        (
            {"ComponentSelector": "Raw", "ComponentEnable": "DegreeOfPolarization"},
            {},
            "DegreeOfPolarization doesn't hold the four angles",
        ),
        ({}, {"serial": "7"}, "found: 2041"),
    ],
)
def test_what_would_spoil_the_angles_is_refused_by_name(producer, power_on, settings, words):
    with sending(settings=power_on), pytest.raises(CameraError, match=words):
        first_frame(producer, **settings)


def test_a_cell_reverses_a_four_plane_formats_angles(producer):
    with sending("PolarizedAngles_0d_45d_90d_135d_Mono8", {"ReverseX": True}):
        frame = first_frame(producer, cell=[90, 135, 45, 0])
    assert polaract.stokes(frame.planes()).aop_degrees == pytest.approx(150, abs=1)
