import csv
import subprocess
import sys
from importlib.metadata import version

import cv2
import numpy as np
import polanalyser
import pytest
from hypothesis import given
from hypothesis import strategies as st

import polaract
from polaract.polarization.alignment import split
from polaract.polarization.layouts import Layout
from tests.samples import FPS, blobs, light, mosaic, write_video

PLANES = blobs("left", 6)
CORNERS = [(1, 1), (0, 1), (0, 0), (1, 0)]  # Of 0, 45, 90 and 135 degrees.


def test_importing_loads_nothing_and_every_name_is_there():
    program = "import polaract, sys; print(*sys.modules)"
    imported = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert not imported & {"numpy", "pydantic", "httpx"}
    assert {name for names in polaract._LAZY.values() for name in names} < set(polaract.__all__)
    assert all(getattr(polaract, name).__doc__ for name in polaract.__all__)
    assert polaract.__version__ == version("polaract")
    assert not hasattr(polaract, "split")


def test_one_cell_is_a_mosaic():
    assert polaract.split_angles([[90, 45], [135, 0]]).tolist() == [[[0]], [[45]], [[90]], [[135]]]


def test_a_mosaic_gives_what_polanalyser_gives():
    planes = np.random.default_rng(0).integers(500, 4000, (4, 20, 30)).astype(np.uint16)
    picture = mosaic(planes)
    # Its demosaicing interpolates, and keeps each angle's own pixels.
    theirs = polanalyser.demosaicing(picture, polanalyser.COLOR_PolarMono)
    own_pixels = [x[row::2, column::2] for x, (row, column) in zip(theirs, CORNERS, strict=True)]
    split = polaract.split_angles(picture, aligned=False)
    assert split.dtype == np.uint16
    assert np.array_equal(split[:, 1:-1, 1:-1], np.array(own_pixels)[:, 1:-1, 1:-1])

    reference = polanalyser.calcLinearStokes(list(split), np.radians([0, 45, 90, 135]))
    ours = polaract.stokes(split)
    assert np.allclose(np.dstack([ours.s0, ours.s1, ours.s2]), reference, atol=1e-6)
    assert np.allclose(ours.dop, polanalyser.cvtStokesToDoLP(reference).clip(0, 1), atol=1e-6)
    turn = ours.aop_degrees - np.degrees(polanalyser.cvtStokesToAoLP(reference))
    assert abs((turn + 90) % 180 - 90).max() < 1e-3


def test_real_cameras_pictures_give_the_reference_values(real_data):
    folder = real_data / "polarization"
    with (folder / "expected.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["path"].startswith("mono/polarizer")]
    planes = polaract.split_angles(folder / rows[0]["path"])
    assert len(rows) == 4
    for row in rows:
        x, y, width, height = (int(row[key]) // 2 for key in "xywh")
        found = polaract.stokes(planes[:, y : y + height, x : x + width].mean((1, 2)))
        assert found.aop_degrees == pytest.approx(float(row["aop"]), abs=0.2)
        assert found.dop == pytest.approx(float(row["dop"]), abs=0.005)


@given(st.floats(1, 179), st.floats(0.01, 1), st.floats(1e-6, 1e6))
def test_known_light_comes_back(aop_degrees, dop, level):
    found = polaract.stokes(light(aop_degrees, dop, level))
    assert (found.aop_degrees, found.dop, found.s0) == pytest.approx((aop_degrees, dop, 2 * level))


def test_stacks_lists_and_files_give_the_same_planes(tmp_path):
    pictures = mosaic(PLANES)
    wanted = np.array([split(x[..., None], Layout.MOSAIC) for x in pictures])
    write_video(tmp_path / "clip.mkv", pictures)
    cv2.imwrite(str(tmp_path / "one.png"), pictures[0])
    for count in (1, 3, 4, 6):
        assert np.array_equal(polaract.split_angles(pictures[:count]), wanted[:count])
    for stack in (list(pictures), iter(pictures), tmp_path / "clip.mkv"):
        assert np.array_equal(polaract.split_angles(stack), wanted)
    for one in (pictures[0], pictures[0, ..., None], str(tmp_path / "one.png")):
        assert np.array_equal(polaract.split_angles(one), wanted[0])
    assert np.array_equal(polaract.split_angles(np.moveaxis(pictures, 0, 2), axes="HWT"), wanted)
    assert np.array_equal(
        polaract.split_angles(pictures[0, ::-1], cell=(135, 0, 90, 45)), wanted[0, :, ::-1]
    )

    dop = np.stack([polaract.stokes(planes).dop for planes in wanted])
    assert np.array_equal(polaract.stokes(wanted).dop, dop)
    assert np.array_equal(polaract.stokes(np.moveaxis(wanted[0], 0, 2)).dop, dop[0])
    assert np.array_equal(polaract.stokes(tmp_path / "clip.mkv", layout="mosaic").dop, dop)
    planes, times_s = zip(
        *polaract.read_frames(tmp_path / "clip.mkv", layout="mosaic"), strict=True
    )
    assert np.array_equal(planes, wanted)
    assert times_s == pytest.approx(np.arange(6) / FPS)


def test_plain_video_is_unpolarized_light():
    rgb = np.random.default_rng(0).integers(1, 255, (20, 30, 3)).astype(np.uint8)
    planes = polaract.split_angles(rgb, "intensity")
    assert np.allclose(planes, [rgb @ [0.25, 0.5, 0.25]] * 4)
    assert not polaract.stokes(planes).dop.any()
    assert np.array_equal(polaract.split_angles(rgb[..., 0], "intensity"), [rgb[..., 0]] * 4)


def test_false_colour_is_red_first():
    planes = np.stack([light(angle, 0.5) for angle in (0.2, 60.2, 120.2)], 1)[:, None].repeat(8, 1)
    assert polaract.false_color(planes).argmax(2).tolist() == [[0, 1, 2]] * 8
    assert not polaract.false_color(light(30, 0)).any()
    red, _, blue = polaract.false_color(light(0, 0.5), "dop")[0, 0]  # Inferno's orange.
    assert red > 200 > 60 > blue
    for view in ("aop", "dop", "intensity", "angles", "overview"):
        pictures = polaract.false_color(PLANES[:2], view)
        assert (pictures.dtype, len(pictures), pictures.shape[3]) == (np.uint8, 2, 3)
        assert np.array_equal(pictures[1], polaract.false_color(PLANES[1], view))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: polaract.stokes(mosaic(PLANES[0])), "give layout"),
        (lambda: polaract.stokes(None), "got NoneType"),
        (lambda: polaract.stokes("missing.png"), "missing.png: No such file"),
        (lambda: polaract.split_angles([np.ones((8, 8)), np.ones((8, 6))]), "of one shape"),
        (lambda: polaract.split_angles(np.full((8, 8), np.nan)), "not finite"),
        (lambda: polaract.split_angles(np.ones((0, 8, 8))), "empty"),
        (lambda: polaract.split_angles(np.ones((8, 8)), "mosiac"), "layout: .* 'mosaic'"),
        (lambda: polaract.split_angles(np.ones((8, 8)), cel="0"), "did you mean cell"),
        (lambda: polaract.split_angles(np.ones((48, 64, 9))), "give axes as THW or HWT$"),
        (lambda: polaract.false_color(PLANES, "aolp"), "view must be one of"),
        (lambda: next(polaract.read_frames(PLANES)), "give fps"),
        (lambda: next(polaract.read_frames(np.ones((6,) * 6), fps=1)), "1, 3 or 4$"),
    ],
)
def test_errors_name_the_argument(call, words):
    with pytest.raises(polaract.PolaractError, match=words):
        call()
