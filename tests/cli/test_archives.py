import csv
import fcntl
import json
import os
import re
import shutil

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polaract.cli.results import resumed
from polaract.clips.archive import find_clips
from polaract.errors import SettingError
from tests.programs import refusal, run
from tests.samples import blobs, write_video

ANGLES = (0, 45, 90, 135)


def tree(root, names):
    for path in (root / name for name in names):
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".npy":
            clip = blobs("left", 1 if "frame" in path.name else 3)
            np.save(path, 20 if path.stem == "fps" else clip)
        elif path.suffix == ".png":
            cv2.imwrite(str(path), np.zeros((8, 8), np.uint8))
        else:
            path.touch()
    return root


@pytest.mark.parametrize(
    ("names", "clips"),
    [
        (["1.png", "2.png"], ["."]),
        (["frame1.npy", "frame2.npy", "fps.npy"], ["."]),
        (["clip.npy", "fps.npy"], ["."]),
        ([f"walk_{angle}.mp4" for angle in ANGLES], ["."]),
        ([f"{angle}/{n}.png" for angle in ANGLES for n in (1, 2)], ["."]),
        ([f"{n}/{angle}.png" for angle in ANGLES for n in (1, 2)], ["."]),
        ([*(f"{n}.png" for n in range(12)), "preview.mp4"], ["."]),
        (["a.mp4", "a_1.png", "a_2.png", "x/b.mp4", "photo.png"], ["a.mp4", "x/b.mp4"]),
        (["view0/a.mp4", "view0/b.mp4", "view45/a.mp4", "view90/a.mp4"], None),
        ([f"{a}/{n}.png" for a in (*ANGLES, "dolp", "S0") for n in (1, 2)], ["."]),
        ([f"pol{angle}/{n}.png" for angle in (0, 60, 120) for n in (1, 2)], ["."]),
        ([*(f"walk_{angle}.mp4" for angle in (0, 45, 90, -45)), "b.mp4"], [".", "b.mp4"]),
        (["1.png", "2.png", "thumbs/1.png", "thumbs/2.png"], ["."]),
        ([f"{folder}/{n}.png" for folder in ("s1", "s4") for n in (1, 2)], ["s1", "s4"]),
        (["thumbs/a.mp4", "wave/a.mp4"], None),
        (["fps.npy", "day/a.mkv"], ["day/a.mkv"]),
        (["a.npy", "b.MP4", "notes.txt", ".hidden.mp4"], ["a.npy", "b.MP4"]),
        (["a.mp4", "a.png", "b.mp4", "b.png"], ["a.mp4", "b.mp4"]),
        (["0.npy", "45.npy", "7.npy"], ["0.npy", "7.npy", "45.npy"]),
        (["x/a/1.png", "x/a/2.png", "y/b.mkv", "__MACOSX/b.mkv"], ["x/a", "y/b.mkv"]),
        ([f"{c}/{angle}/{n}.png" for c in "ab" for angle in ANGLES for n in (1, 2)], ["a", "b"]),
    ],
)
def test_a_folder_is_one_clip_or_many(tmp_path, names, clips):
    assert find_clips(tree(tmp_path, names)).clips == [tmp_path / clip for clip in clips or names]


def test_each_file_is_a_clip_or_is_named_with_the_reason(tmp_path, bundle):
    tree(tmp_path, ["thumbs/1.png", "thumbs/2.png", "a.npy", "photo.png", "Thumbs/.DS_Store"])
    (tmp_path / "b.seq").write_bytes(b"\xed\xfe\0\0")
    (tmp_path / "c.xyz").write_text("something")
    write_video(tmp_path / "d.mkv", blobs("left")[:, 0].copy()).rename(tmp_path / "d.mkv.001")
    printed = refusal("polaract", "classify", tmp_path, "--model", bundle, "--fps=20")
    for name, reason in {
        "thumbs": "made from a clip",
        "photo.png": "single picture",
        "b.seq": "export it from StreamPix",
        "c.xyz": "format",
        "d.mkv.001": "give layout",
    }.items():
        assert re.search(f"/{name}: .*{reason}", printed)
    assert "Classified 1 of 3" in printed


def test_a_link_that_leads_back_is_not_followed(tmp_path):
    (tree(tmp_path, ["x/a.mp4", "b.mp4"]) / "x/up").symlink_to("..")
    assert find_clips(tmp_path).clips == [tmp_path / "b.mp4", tmp_path / "x/a.mp4"]


def row(number):
    answer = {"label": "=a", "score": 1, "scores": {"=a": 1}}
    return {"clip": f"/ü,{number}", **answer, "saved": "s", "run": "r"}


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
@given(cut=st.floats(0, 1))
def test_a_run_that_was_cut_off_anywhere_ends_as_a_whole_one(tmp_path_factory, name, cut):
    def finish():
        with resumed(path, ["=a", "b"], "r", {}) as (done, add):
            for each in (each for each in map(row, range(4)) if each["clip"] not in done):
                add(each)
        return path.read_bytes()

    path = tmp_path_factory.mktemp("run") / name
    whole = finish()
    first = whole.index(b"/")
    path.write_bytes(whole[: first + round(cut * (len(whole) - first))])
    assert finish() == whole


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
@pytest.mark.parametrize(
    "text", ["my notes", "my notes\n", "[1]\n", '{"error": "disk full"}\n', "clip;label\n"]
)
def test_another_file_is_left_alone(tmp_path, name, text):
    (path := tmp_path / name).write_text(text)
    with pytest.raises(SettingError, match="another"), resumed(path, ["a", "b"], "r", {}):
        pass
    assert path.read_text() == text


def test_an_archive_goes_on_after_a_bad_file_and_retries_it(tmp_path, data_set, bundle):
    archive = shutil.copytree(data_set, tmp_path / "archive")
    (bad := archive / os.fsdecode(b"bad\n\xff.npy")).write_bytes(b"no clip")
    out = tmp_path / "out.csv"
    command = "polaract", "classify", archive, "--model", bundle, "--out", out

    def rows():
        return list(csv.DictReader(out.read_text("utf-8-sig").splitlines()))

    assert "Classified 18 of 19" in refusal(*command, "--fps=20")
    assert all(f"/{row['label']}/" in row["clip"] for row in rows() if not row["error"])
    shutil.copyfile(archive / "left/0.npy", bad)
    assert "19 of 19 clips, 18 of them before" in run(*command, "--fps=20").stderr
    assert (len(rows()), rows()[-1]["label"]) == (19, "left")
    shutil.copyfile(archive / "right/0.npy", bad)
    run(*command, "--fps=20")
    assert (len(rows()), rows()[-1]["label"]) == (19, "right")
    for path in archive.glob("*/*.npy"):
        os.utime(path, (1e9, 1e9))
    run(*command, "--fps=20")
    for old, new in [("left", "x"), ("right", "left"), ("x", "right")]:  # Equal in size and date.
        (archive / old).rename(archive / new)
    run(*command, "--fps=20")
    assert {row["label"] for row in rows() if "/left/" in row["clip"]} == {"right"}
    assert "other options" in refusal(*command, "--fps=10")
    with out.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        assert "another run" in refusal(*command, "--fps=20")


def test_several_clips_print_a_line_each(data_set, bundle):
    clips = [data_set / "left/0.npy", data_set / "right/0.npy", data_set / "left/../left/0.npy"]
    lines = run("polaract", "classify", *clips, "--model", bundle, "--fps=20").stdout.splitlines()
    assert sorted(json.loads(line)["label"] for line in lines) == ["left", "right"]


@pytest.mark.parametrize("label", ["=a", "+a", "-a", "@a", "\t=a"])
def test_a_label_is_no_formula(tmp_path, label):
    with resumed(tmp_path / "out.csv", [label, "b"], "r", {}) as (_, add):
        add(row(0) | {"label": label})
    assert f",'{label}," in (tmp_path / "out.csv").read_text()
