"""Teaching a model again loses nothing that it knew, and no model is lost."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import polaract
from polaract.features.dense import DenseMotion
from polaract.features.union import FeatureUnion
from polaract.labels.datasets import read_examples
from polaract.recognizers.bundle import read_card
from polaract.recognizers.history import DataSet
from polaract.recognizers.versions import versions_of
from polaract.training.teaching.describing import feature_clips
from polaract.training.teaching.teacher import teach
from tests.programs import output, refusal, serving
from tests.samples import write_video
from tests.teaching.footage import FPS, moving, recording

STORED = Path(__file__).parents[1] / "stored"


def folder_of(root, counts, seed=0):
    for label, count in counts.items():
        (root / label).mkdir(parents=True, exist_ok=True)
        for number in range(seed, seed + count):
            np.savez(root / label / f"{number}.npz", x=moving(label.lower(), number), fps=FPS)
    return root


def examples(bundle):
    return read_card(bundle).training.examples


def test_a_second_folder_is_added_and_each_version_is_kept(tmp_path):
    first = folder_of(tmp_path / "first", {"left": 3, "right": 3, "up": 3})
    second, out = folder_of(tmp_path / "second", {"Left": 1, "down": 2}, 50), tmp_path / "m/mine"
    shutil.copy(first / "up/0.npz", second / "down/relabelled.npz")
    polaract.teach(first, out)
    assert f"also learnt from {first}" in output(
        "polaract", "teach", "--data", second, "--out", out
    )
    assert examples(out) == {"left": 4, "right": 3, "up": 2, "down": 3}

    shutil.rmtree(first / "right")
    with pytest.raises(polaract.SettingError, match="knows right, of which no example is left"):
        polaract.teach(second, out)
    polaract.teach(second, out, drop_labels=True)
    assert examples(out) == {"left": 4, "up": 2, "down": 3}

    first.rename(tmp_path / "moved")
    command = "polaract", "teach", "--data", second, "--out", out
    assert f"taught from {first}, which can't be read now" in refusal(
        *command, "--set=drop_labels=true"
    )
    output(*command, "--set=start_over=true")
    kept = [(len(each.card.labels) - 2, each.live) for each in versions_of(out)]
    assert kept == [(2, True), (3, False), (4, False), (3, False)]
    assert (
        polaract.load_model(versions_of(out)[-1].path).classify(moving("right", 9), FPS).label
        == "right"
    )


def test_a_model_that_doesnt_say_where_its_examples_are_needs_as_many(tmp_path):
    out = shutil.copytree(STORED / "2/models/taught", tmp_path / "taught")
    counts = examples(out)
    with pytest.raises(polaract.SettingError, match="not where its examples are"):
        polaract.teach(folder_of(tmp_path / "data", dict.fromkeys(counts, 1)), out)
    assert len(versions_of(out)) == 1
    polaract.teach(folder_of(tmp_path / "data", counts), out)
    assert [each.live for each in versions_of(out)] == [True, False]


def test_the_service_adds_to_a_model_from_the_terminal_and_brings_back_any_version(tmp_path):
    first = folder_of(tmp_path / "first", {"left": 3, "right": 3, "up": 3})
    polaract.teach(first, out := tmp_path / "models/mine", keep=0.95)
    shutil.copytree(STORED / "2/models/taught", tmp_path / "models/.previous/mine")  # Of 0.2.0.
    os.utime(tmp_path / "models/.previous/mine/model.json", (0, 0))
    folder_of(tmp_path / "data/recordings", {"none": 1}, 50)
    with serving(tmp_path, {}) as server:
        client = polaract.Client(server.url)
        assert client.teach("mine").examples == {"left": 3, "right": 3, "up": 3, "none": 1}
        folder_of(tmp_path / "data/recordings", {"left": 1}, 60)
        assert client.teach("mine").examples["left"] == 4
        assert read_card(out).training.options["keep"] == 0.95

        first.rename(tmp_path / "moved")
        with pytest.raises(polaract.PolaractError, match="can't be read now"):
            client.teach("mine")
        assert client.teaching().needs == "start_over"

        versions = client.versions("mine")
        assert [each.live for each in versions] == [True, False, False, False]
        assert versions[0].scores["validation"]["clips"] > 0
        client.restore_version("mine", versions[2].id)
        assert examples(out) == {"left": 3, "right": 3, "up": 3}
        client.revert("mine")
        assert client.versions("mine") == versions
        with pytest.raises(polaract.ServiceError, match="is live"):
            client.delete_version("mine", versions[0].id)
        client.delete_version("mine", versions[1].id)
        assert client.versions("mine") == [versions[0], *versions[2:]]


def test_swapped_folders_of_files_with_equal_sizes_and_dates_are_learnt_as_they_are_now(tmp_path):
    data = folder_of(tmp_path / "data", {"left": 3, "right": 3})
    for path in data.glob("*/*"):
        os.utime(path, (1e9, 1e9))
    assert polaract.teach(data).classify(moving("left", 9), FPS).label == "left"
    for old, new in [("left", "x"), ("right", "left"), ("x", "right")]:
        (data / old).rename(data / new)
    assert polaract.teach(data).classify(moving("left", 9), FPS).label == "right"


def test_a_gap_is_not_filled_with_repeats_and_no_motion_spans_it(tmp_path):
    pictures = np.concatenate([moving("none", 0, 20), moving("none", 1, 20)])
    times_ms = [100 * n + 10_000 * (n >= 20) for n in range(40)]
    write_video(tmp_path / "a.mkv", pictures, times_ms=times_ms, fps=10)
    shutil.copy(tmp_path / "a.mkv", tmp_path / "b.mkv")
    (tmp_path / "x.csv").write_text("path,label,start,end\na.mkv,wave,0,14\nb.mkv,push,,")
    with ThreadPoolExecutor(1) as pool:
        found = feature_clips(
            read_examples(tmp_path / "x.csv"), FeatureUnion([DenseMotion()]), 10, pool
        )
    assert [(each.timed, len(each)) for each in found] == [(True, 20), (True, 20), (False, 20)]
    assert found[1].motion[0] == 0


def test_a_recording_with_a_gap_is_taught(tmp_path):
    pictures, rows = recording(["left", "right"] * 4)
    pause_s, cut = 10, 12 + 4 * 24 - 6
    times_ms = [round(1000 * (n / FPS + pause_s * (n >= cut))) for n in range(len(pictures))]
    write_video(tmp_path / "a.mkv", pictures, times_ms=times_ms, fps=25)
    late = [(x, a + pause_s * (a > cut / FPS), b + pause_s * (a > cut / FPS)) for x, a, b in rows]
    lines = "".join(f"a.mkv,{label},{start},{end}\n" for label, start, end in late)
    (tmp_path / "x.csv").write_text(f"path,label,start,end\n{lines}")
    card = teach(DataSet(path=tmp_path / "x.csv"), tmp_path / "m")
    events = json.loads(card.model_dump_json())["results"]["validation"]["events"]
    assert (events["true"], events["overlaps"]["0.5"]["f1"]) == (8, 1)
