import csv

import cv2
import numpy as np
import polanalyser
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import correlate1d

from polaract.cli.inspect import PixelRegion, measure
from polaract.clips.reader import Clip
from polaract.polarization.alignment import split
from polaract.polarization.layouts import SONY_CELL, Layout, bare_planes, shifted, tiled
from polaract.polarization.reduce import Reduction, Size, reduce
from polaract.polarization.stokes import aop_degrees, dop, stokes
from polaract.polarization.views import View, overview, render
from tests.samples import blobs, light, mosaic

PLANES = blobs("left")[0]


def test_a_mosaic_splits_into_its_angles():
    assert np.array_equal(bare_planes(mosaic(PLANES)[..., None], Layout.MOSAIC), PLANES)


def test_a_quad_has_its_tiles_where_the_cell_has_its_pixels():
    picture = np.block([[PLANES[2], PLANES[1]], [PLANES[3], PLANES[0]]])
    assert np.array_equal(tiled(PLANES), picture)
    assert np.array_equal(split(picture[..., None], Layout.QUAD), PLANES)


@pytest.mark.parametrize(("columns", "rows"), [(True, False), (False, True), (True, True)])
def test_mirrored_and_offset_mosaics_keep_their_angles(columns, rows):
    whole = mosaic(np.broadcast_to(light(30, 0.5)[:, None, None], (4, 6, 6)))
    cell = shifted(SONY_CELL, columns=columns, rows=rows)
    for picture in whole[:: -1 if rows else 1, :: -1 if columns else 1], whole[rows:, columns:]:
        planes = split(picture[..., None], Layout.MOSAIC, cell)
        assert aop_degrees(stokes(planes)) == pytest.approx(30)


def test_a_colour_mosaic_loses_its_bayer_pattern():
    gains = np.tile([[0.4, 1.0], [1.0, 0.2]], (4, 4))
    planes = split(mosaic(light(70, 0.3)[:, None, None] * gains)[..., None], Layout.COLOR_MOSAIC)
    assert np.allclose(planes, 0.65 * light(70, 0.3)[:, None, None])


def test_stokes_values_match_polanalyser():
    planes = np.random.default_rng(0).uniform(50, 200, (4, 8, 8))
    reference = polanalyser.calcLinearStokes(list(planes), np.radians([0, 45, 90, 135]))
    assert np.allclose(np.moveaxis(stokes(planes), 0, 2), reference)
    assert np.allclose(dop(stokes(planes)), polanalyser.cvtStokesToDoLP(reference))
    assert np.allclose(
        aop_degrees(stokes(planes)), np.degrees(polanalyser.cvtStokesToAoLP(reference))
    )


@given(st.integers(-30, 30), st.sampled_from([np.float32, np.float64]))
def test_reducing_forgets_the_scale(exponent, dtype):
    scaled = reduce((PLANES * 10.0**exponent).astype(dtype), Size(12, 10)).astype(int)
    assert abs(scaled - reduce(PLANES, Size(12, 10))).max() <= 1


def test_reducing_averages_by_area():
    means = PLANES.reshape(4, 6, 4, 8, 4).mean((2, 4))
    assert np.allclose(reduce(PLANES, Size(8, 6)), means / means.max() * 65535, atol=1)


@given(
    st.integers(2, 300),
    st.integers(2, 40),
    st.permutations([0, 45, 90, 135]),
    st.sampled_from(["u1", "u2", "i2", "f4", "f8"]),
    st.integers(0, 1),
)
def test_a_mosaic_reduces_to_its_planes_means(rows, columns, cell, dtype, odd):
    shape = 2 * rows + odd, 2 * columns + odd, 1
    picture = np.random.default_rng(rows).integers(256, size=shape).astype(dtype)
    kept = rows // 8 * 8 if rows >= 8 and rows // (rows // 8) == 8 else rows  # Whole bands.
    planes = split(picture[: 2 * kept], Layout.MOSAIC, tuple(cell))
    means = planes.repeat(8, 1).repeat(9, 2).reshape(4, 8, kept, 9, columns).mean((2, 4), float)
    expected = means / means.max() * 65535
    found = Reduction(Size(9, 8))(picture, Layout.MOSAIC, tuple(cell))
    if kept >= 32 and dtype in ("u1", "u2", "f4") and rows // (rows // 8) == 8:
        # Bands are moved by two taps, which blur less than three.
        bare = bare_planes(picture[: 2 * kept], Layout.MOSAIC, tuple(cell)).astype(float)
        for plane, angle in zip(bare, (0, 45, 90, 135), strict=True):
            y, x = divmod(cell.index(angle), 2)
            down = correlate1d(plane, [0, 3, 1][:: 1 - 2 * y], 0, mode="mirror")
            plane[:] = correlate1d(down, [1, 10, 5][:: 1 - 2 * x], 1, mode="mirror")
        means = bare.repeat(9, 2).reshape(4, 8, -1, 9, columns).mean((2, 4))
        expected = means / means.max() * 65535
    assert abs(found - expected).max() <= 1


@given(st.integers(8, 3000), st.integers(8, 60))
def test_reducing_moves_no_row_by_as_much_as_one(rows, height):
    ramp = np.broadcast_to((np.arange(rows) + 0.5)[:, None] / rows, (4, rows, 8)).astype("f4")
    found = reduce(ramp, Size(8, height))[0, :, 0] / 65535
    exact = cv2.resize(ramp[0], (8, height), interpolation=cv2.INTER_AREA)[:, 0]
    assert abs(found - exact / exact.max()).max() < 0.2 / height


def test_bright_bytes_dont_overflow_and_negative_values_are_black():
    tall = np.full((4, 8 * 300, 8), [[[255]], [[51]], [[255]], [[0]]], np.uint8)
    assert reduce(tall, Size(8, 8))[:, 0, 0].tolist() == [65535, 13107, 65535, 0]
    assert reduce(tall - 51.0, Size(8, 8))[:, 0, 0].tolist() == [65535, 0, 65535, 0]


def test_black_frames_stay_finite():
    black = np.zeros((4, 8, 8), np.uint8)
    assert not reduce(black, Size(4, 4)).any()
    assert not dop(stokes(black)).any()
    assert not render(black, View.AOP).any()
    assert overview(black).shape == (960, 1920, 3)


def test_real_cameras_regions_are_measured_right(real_data):
    folder = real_data / "polarization"
    rows = list(csv.DictReader((folder / "expected.csv").read_text().splitlines()))
    assert len(rows) > 30
    for row in rows:
        region = PixelRegion(*(int(row[key]) for key in "xywh"))
        found, *_ = measure(Clip(folder / row["path"], Layout(row["layout"])), region)
        assert abs((found.aop - float(row["aop"]) + 90) % 180 - 90) < 1.5, row
        assert found.dop == pytest.approx(float(row["dop"]), abs=0.04), row


@pytest.mark.parametrize("scale", [1, 3])
def test_a_shrunk_reduction_is_the_mean_of_squares_of_the_full_one(scale):
    planes = np.random.default_rng(0).integers(256, size=(4, 41 * scale, 50 * scale), dtype="u1")
    expected = planes[:, : 40 * scale, : 48 * scale].reshape(4, 10, 4 * scale, 12, -1).mean((2, 4))
    reduction = Reduction(Size(50, 41), shrink=4)
    found = reduction(np.moveaxis(planes, 0, 2), Layout.ANGLES)
    assert np.allclose(found / 65535, expected / expected.max(), atol=1e-4)
    covered = mosaic(planes[:, : 40 * scale, : 48 * scale])[..., None]
    found = reduction(mosaic(planes)[..., None], Layout.MOSAIC).astype(int)
    assert abs(found - Reduction(Size(12, 10))(covered, Layout.MOSAIC)).max() <= 1
