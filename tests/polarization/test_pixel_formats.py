import numpy as np
import pytest
from harvesters.util.pfnc import Dictionary
from hypothesis import given
from hypothesis import strategies as st

import polaract
from polaract.errors import CameraError
from polaract.polarization.layouts import Layout
from polaract.polarization.pixel_formats import pixel_format
from tests.samples import packed

DEPTHS = ["8", "10", "10p", "10Packed", "12", "12p", "12Packed", "16"]


@given(
    st.sampled_from(DEPTHS),
    st.integers(1, 13),
    st.integers(1, 5),
    st.integers(0, 7),
    st.integers(0),
)
def test_unpacking_undoes_packing(depth, width, height, padding, seed):
    values = np.random.default_rng(seed).integers(2 ** int(depth[:2]), size=(height, width))
    rows = values if padding else [values]
    payload = b"".join(packed(row, depth) + b"\xff" * padding for row in rows)
    pixels = pixel_format(f"Mono{depth}").unpack(payload, width, height, padding)
    assert np.array_equal(pixels[..., 0], values)


@pytest.mark.parametrize("depth", ["10p", "10Packed", "12p", "12Packed"])
def test_unpacking_matches_harvesters(depth):
    payload = np.random.default_rng(1).integers(256, size=60, dtype=np.uint8)
    expected = Dictionary.get_proxy(f"Mono{depth}").expand(payload)
    pixels = pixel_format(f"Mono{depth}").unpack(payload.tobytes(), len(expected), 1)
    assert np.array_equal(pixels.ravel(), expected)


@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("Mono8", None),
        ("BayerRG12p", None),
        ("PolarizeMono12Packed", Layout.MOSAIC),
        ("Polarized10p", Layout.MOSAIC),
        ("PolarizedBayerBG8", Layout.COLOR_MOSAIC),
        ("BayerRGPolarized16", Layout.COLOR_MOSAIC),
        ("PolarizedAngles_0d_45d_90d_135d_Mono12p", Layout.MOSAIC),
    ],
)
def test_a_name_implies_its_layout(name, layout):
    assert pixel_format(name).layout is layout


@pytest.mark.parametrize("name", ["PolarizedDolp_Mono8", "PolarizedStokes_S0_S1_S2_Mono16", "RGB8"])
def test_computed_formats_are_unknown(name):
    assert pixel_format(name) is None


def test_four_planes_read_as_plain_video_keep_their_size(tmp_path):
    (path := tmp_path / "a.raw").write_bytes(bytes([20, 110, 200, 110]) * 80)
    told = {"frame_size": "10x8", "pixel_format": "PolarizedAngles_0d_45d_90d_135d_Mono8"}
    assert np.array_equal(
        polaract.split_angles(path, "intensity", **told), np.full((4, 8, 10), 110)
    )
    assert polaract.split_angles(path, "angles", **told)[:, 4, 4].tolist() == [20, 110, 200, 110]


def test_a_short_payload_is_refused():
    with pytest.raises(CameraError, match="needs 24 bytes, but 23 came"):
        pixel_format("Mono12p").unpack(bytes(23), 4, 4)
