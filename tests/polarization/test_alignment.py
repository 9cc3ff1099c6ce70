import cv2
import numpy as np
import polanalyser
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import correlate1d

import polaract
from polaract.clips.frame import Frame, cropped
from polaract.polarization.alignment import aligned_planes, split
from polaract.polarization.boxes import Box
from polaract.polarization.layouts import SONY_CELL, Layout, shifted
from polaract.polarization.pixel_formats import pixel_format
from polaract.polarization.reduce import Reduction, Size
from polaract.polarization.stokes import dop, stokes
from tests.samples import light, mosaic

LAYOUTS = {"mosaic": polanalyser.COLOR_PolarMono, "color-mosaic": polanalyser.COLOR_PolarRGB}


def unpolarized(path):
    """A real picture, as a sensor behind a sharp lens would see it without polarization."""
    whole = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE).astype(np.float32)
    half = cv2.resize(whole, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.GaussianBlur(half[: len(half) // 4 * 4, : half.shape[1] // 4 * 4], (0, 0), 0.7)


def false_dop(planes):
    vector = stokes(np.asarray(planes, np.float32))
    return np.percentile(dop(vector)[vector[0] > 40], 99)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_edges_read_half_as_polarized_as_in_polanalyser(real_data, layout):
    for path in sorted((real_data / "polarization/mono").glob("*.png")):
        picture = unpolarized(path)
        theirs = np.array(polanalyser.demosaicing((256 * picture).astype("u2"), LAYOUTS[layout]))
        theirs = (theirs if theirs.ndim == 3 else theirs @ [0.25, 0.5, 0.25]) / 256
        ours = false_dop(polaract.split_angles(picture, layout))
        assert ours <= false_dop(theirs) / 2


def test_edges_are_no_more_polarized_in_an_events_clip_than_at_full_size(real_data):
    for path in sorted((real_data / "polarization/mono").glob("*.png")):
        picture = unpolarized(path).round().astype(np.uint8)
        picture = picture[: len(picture) // 8 * 8, : picture.shape[1] // 8 * 8, None]
        frame = Frame(0, 0, lambda picture=picture: picture, Layout.MOSAIC)
        small = frame.within(Size(picture.shape[1] // 8, len(picture) // 8))
        assert false_dop(small) <= false_dop(frame.planes().round())


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("turned", [False, True])
def test_polarized_stripes_keep_their_depth(layout, turned):
    wave = np.broadcast_to(np.sin(2 * np.pi * np.arange(160) / 16), (160, 160))
    signs = mosaic(np.broadcast_to(light(0, 1, 1)[:, None, None] - 1, (4, 80, 80)))
    picture = 100 + 40 * signs * (wave.T if turned else wave)
    found = polaract.stokes(polaract.split_angles(picture, layout)).s1[8:-8, 8:-8]
    assert 0.85 < found.std() * 2**0.5 / 80 < 1


@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from(["u1", "u2", "i4", "f4", "f8"]))
def test_the_planes_are_the_bare_ones_through_three_taps(rows, columns, dtype):
    bare = np.random.default_rng(rows).integers(256, size=(4, rows, columns)).astype(dtype)
    picture, told = mosaic(bare), {"axes": "HW"}
    assert np.array_equal(polaract.split_angles(picture, aligned=False, **told), bare)
    forwards, backwards = np.array([[1, 10, 5], [5, 10, 1]]) / 16
    ways = [
        (backwards, backwards),
        (forwards, backwards),
        (forwards, forwards),
        (backwards, forwards),
    ]
    for found, plane, (down, right) in zip(
        polaract.split_angles(picture, **told), bare, ways, strict=True
    ):
        expected = correlate1d(plane.astype(float), down, 0, mode="mirror")
        assert found == pytest.approx(correlate1d(expected, right, 1, mode="mirror"), abs=1e-3)


def moved_and_averaged(bare, width, height):
    """Each plane is moved by a quarter pixel, between neighbours, and then averaged by area."""
    forwards, backwards = (0, 0.75, 0.25), (0.25, 0.75, 0)
    ways = [
        (backwards, backwards),
        (forwards, backwards),
        (forwards, forwards),
        (backwards, forwards),
    ]
    for plane, (down, right) in zip(bare.astype(float), ways, strict=True):
        moved = correlate1d(correlate1d(plane, down, 0, mode="nearest"), right, 1, mode="nearest")
        yield cv2.resize(moved, (width, height), interpolation=cv2.INTER_AREA)


@given(st.integers(3, 30), st.integers(3, 30), st.sampled_from([0, 250]))
def test_whole_squares_of_bytes_are_averaged_to_the_nearest_count(width, height, least):
    shape = 4, 4 * height, 4 * width
    bare = np.random.default_rng(width).integers(least, 256, size=shape).astype("u1")
    found = Frame(0, 0, lambda: mosaic(bare)[..., None], Layout.MOSAIC).within(Size(width, height))
    expected = np.array(list(moved_and_averaged(bare, width, height)))
    assert found.dtype == np.uint8 and abs(found - expected)[:, 1:-1, 1:-1].max() < 0.501


@given(st.integers(4, 20), st.floats(0, 1), st.integers(3, 30), st.sampled_from(["u1", "u2", "f4"]))
def test_bands_of_rows_are_averaged_by_area_wherever_they_end(band, more, height, dtype):
    rows = band * height + band + round(more * max(height - band - 1, 0))
    bare = np.random.default_rng(rows).integers(256, size=(4, rows, 1)).astype(dtype)
    found = aligned_planes(mosaic(bare)[..., None], Layout.MOSAIC, SONY_CELL, (1, height))
    kept = rows // height * height if rows // (rows // height) == height else rows
    expected = np.array(list(moved_and_averaged(bare[:, :kept], 1, height)))
    assert found[:, 1:-1] == pytest.approx(expected[:, 1:-1], abs=0.05)


@pytest.mark.parametrize("layout", [Layout.MOSAIC, Layout.COLOR_MOSAIC])
@pytest.mark.parametrize("columns", [False, True])
@pytest.mark.parametrize("rows", [False, True])
def test_a_slope_of_light_is_unpolarized_on_every_path(layout, columns, rows):
    slope = (100 + np.add.outer(40 * np.arange(192), 25 * np.arange(240))).astype("<u2")
    cell = shifted(SONY_CELL, columns=columns, rows=rows)
    slope = slope[:: -1 if rows else 1, :: -1 if columns else 1]
    corners = [divmod(cell.index(angle), 2) for angle in (0, 45, 90, 135)]
    bare = np.array([slope[y::2, x::2] for y, x in corners])
    planar = pixel_format("PolarizedAngles_0d_45d_90d_135d_Mono16")
    assert abs(stokes(bare)[1:]).max() == 65
    for pixels in slope[..., None], planar.unpack(np.dstack(bare).tobytes(), 120, 96, 0, cell):
        whole = Frame(0, 0, lambda pixels=pixels: pixels, layout, cell)
        for frame in whole, cropped(whole, Box(0.11, 0.13, 0.8, 0.8)):
            for planes in frame.planes(), frame.within(Size(40, 40)):
                assert abs(stokes(planes)[1:, 2:-2, 2:-2]).max() <= 1
            for size in Size(20, 16), Size(17, 13), Size(60, 48):
                assert dop(stokes(frame.reduced(Reduction(size))))[2:-2, 2:-2].max() < 2e-4


def test_aop_is_black_where_its_degree_is_noise():
    noise = np.random.default_rng(0).normal(0, 1, (4, 64, 64))
    assert polaract.stokes(6 + noise).dop.mean() > 0.1
    assert polaract.false_color(6 + noise).mean() < 6
    assert polaract.false_color(light(30, 0.3)[:, None, None] + noise).max(2).min() > 200


def test_without_glare_is_the_least_that_a_turning_polarizer_passes():
    planes = light(20, 0.8, 50) + light(0, 0, 30)
    passed = 30 + 50 * (1 + 0.8 * np.cos(2 * np.radians(np.arange(180) - 20)))
    assert polaract.stokes(planes).without_glare == pytest.approx(passed.min())
    ground = np.broadcast_to(np.arange(20.0, 84), (4, 8, 64))
    glared = ground + light(50, 1, 70)[:, None, None] * (np.arange(64) > 30)
    views = polaract.false_color(glared, "no-glare"), polaract.false_color(ground, "intensity")
    assert abs(views[0].astype(int) - views[1]).max() <= 1


@given(st.sampled_from(list(LAYOUTS)), st.integers(4, 50), st.integers(4, 50))
def test_the_filter_at_full_size_and_the_matrix_for_any_size_agree(layout, height, width):
    pixels, layout = np.random.default_rng(height).random((height, width, 1)), Layout(layout)
    by_matrix = aligned_planes(pixels, layout, SONY_CELL, (width // 2, height // 2))
    assert split(pixels, layout) == pytest.approx(by_matrix)
