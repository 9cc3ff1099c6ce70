import json
import re
import shutil
from importlib.metadata import version

import cv2
import numpy as np
import pytest

from polaract.cli import bench
from polaract.cli.classify import as_text
from polaract.cli.inspect import PixelRegion, measure
from polaract.cli.options import png_writer
from polaract.clips.reader import Clip
from polaract.config import read_config
from polaract.errors import SettingError
from polaract.polarization.layouts import Layout
from polaract.progress import track
from polaract.schemas import Classification, Event
from polaract.sources.simulated.script import Action
from tests.programs import output, refusal, serving
from tests.samples import light, mosaic

CAMERA = "cameras:\n  a:\n    source: "


def config(tmp_path, text):
    (tmp_path / "polaract.yaml").write_text(text)
    return tmp_path / "polaract.yaml"


def test_values_stay_as_they_were_typed(tmp_path):
    text = CAMERA + "{Type: GenICam, serial: 0123, producer: x.cti, features: {TriggerMode: Off}}"
    loaded = read_config(config(tmp_path, f"\ufeffDevice: CPU\r\nlimits:\r\n{text}"))
    source = loaded.cameras["a"].source
    assert (source.serial, source.features) == ("0123", {"TriggerMode": "Off"})
    assert (source.producer, loaded.models) == (tmp_path / "x.cti", tmp_path / "models")
    assert loaded.device == "cpu"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("modles: x", "unknown key modles .did you mean models"),
        ("port: eighty", "port: .*eighty"),
        ("port: 1\nport: 2", "line 2: port is given twice"),
        ("events: {mqtt: {host: h, ca_file: ca.pem}}", "ca_file needs tls"),
        ("- a list", "key: value"),
        ("cameras:\n\ta: 1", "line 2"),
        (CAMERA + "{type: webcam}", "cameras.a.source: .*genicam"),
        (CAMERA + "{type: file}", "cameras.a.source.*path"),
        (CAMERA + "{type: file, path: x, fsp: 3}", "cameras.a.source.*unknown key fsp"),
        (CAMERA + "{type: file, path: x, fps: 0}", "cameras.a.source.*fps"),
        (
            CAMERA + "{type: file, path: x, cell: [0, 45, 90, 90]}",
            "cell: expected 0, 45, 90 and 135",
        ),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, text, words):
    with pytest.raises(SettingError, match=f"polaract.yaml.*{words}"):
        read_config(config(tmp_path, text))


def test_check_looks_at_models_and_files(tmp_path, models, data_set):
    def text(path, model):
        return (
            f"models: {models}\n{CAMERA}{{type: file, path: {path}, fps: 20}}\n    model: {model}"
        )

    def check(text):
        return "polaract", "check", "--config", config(tmp_path, text)

    assert "is good" in output(*check(text(data_set / "left/0.npy", "blobs")))
    assert "cameras.a.model" in refusal(*check(text(data_set / "left/0.npy", "other")))
    assert "gone.npy" in refusal(*check(text("gone.npy", "blobs")))
    assert "gone.yaml" in refusal("polaract", "check", "--config", "gone.yaml")


def test_a_picture_overwrites_only_an_earlier_picture(tmp_path):
    (tmp_path / "frames").mkdir()
    for name in ("clip.png", "frames/1.png", "other.mkv", "old.png"):
        (tmp_path / name).write_text("old")
    (tmp_path / "link.png").hardlink_to(tmp_path / "clip.png")
    inputs = tmp_path / "clip.png", tmp_path / "frames", None
    for name in ("clip.png", "link.png", "frames/1.png", "other.mkv"):
        with pytest.raises(SettingError, match="choose another name"):
            png_writer("--out", tmp_path / name, *inputs)
    png_writer("--out", tmp_path / "old.png", *inputs)(np.zeros((2, 3, 3), np.uint8))
    assert cv2.imread(str(tmp_path / "old.png")).shape == (2, 3, 3)


def test_classify_names_the_file_or_bundle_at_fault(tmp_path, bundle):
    (tmp_path / "walk.avi").write_text("no video")
    assert "walk.avi" in refusal("polaract", "classify", tmp_path / "walk.avi", "--model", bundle)
    assert "model.json" in refusal("polaract", "classify", "x", "--model", tmp_path)


def test_the_shipped_demo_is_found_by_its_name(tmp_path):
    np.save(tmp_path / "still.npy", np.full((40, 4, 34, 40), 100, np.uint8))
    command = "polaract", "classify", tmp_path / "still.npy", "--fps", "4.5", "--json"
    assert set(json.loads(output(*command, "--model", "demo"))["scores"]) >= set(Action)


def test_several_events_are_printed_without_one_label_for_all():
    events = [
        Event(phase="end", label=label, score=0.9, start_s=at, end_s=at + 1, announced_s=at)
        for at, label in enumerate(["wave", "bend"])
    ]
    answer = Classification.of({"wave": 0.6, "bend": 0.4}, model="mine", events=events)
    assert as_text(answer).split()[:6] == ["Events", "0.0", "to", "1.0", "s", "wave,"]
    assert as_text(answer.model_copy(update={"events": events[:1]})).startswith(" 60.0%  wave")


def test_inspect_measures_a_region_and_draws(tmp_path):
    halves = [light(angle, 0.5)[:, None, None] * np.ones((20, 20)) for angle in (20, 110)]
    cv2.imwrite(tmp_path / "a.png", mosaic(np.dstack(halves)).round().astype(np.uint8))
    command = "polaract", "inspect", tmp_path / "a.png", "--layout", "mosaic", "--region"
    found = json.loads(output(*command, "43,1,30,30", "--json", "--picture", tmp_path / "b.png"))
    assert (found["frames"], found["width"], found["height"], found["saturated"]) == (1, 40, 20, 0)
    assert (found["aop"], found["dop"]) == pytest.approx((110, 0.5), rel=0.01)
    picture = cv2.imread(tmp_path / "b.png")
    assert (picture.shape, picture[100, 252].tolist()) == ((480, 1920, 3), [0, 255, 0])
    assert "means little" in output(*command, "0,0,80,40")
    assert "beyond" in refusal(*command, "70,0,20,20")


def test_inspect_counts_saturation_in_the_region_alone(tmp_path):
    picture = np.full((40, 80), 99, np.uint8)
    picture[:10, :20] = 255
    cv2.imwrite(tmp_path / "a.png", picture)
    clip = Clip(tmp_path / "a.png", Layout.MOSAIC)
    regions = PixelRegion(0, 0, 20, 20), PixelRegion(40, 0, 20, 20), None
    assert [measure(clip, region)[0].saturated for region in regions] == [0.5, 0, 1 / 16]


def test_a_resumed_bar_ends_full(capsys):
    assert list(track(range(7, 10), "Training", 10, 7)) == [7, 8, 9]
    assert "100%" in capsys.readouterr().err


def test_it_says_its_version():
    assert output("polaract", "--version").strip() == version("polaract")


def test_bench_times_both_ways(bundle):
    costs = json.loads(output("polaract", "bench", "--model", bundle, "--json"))
    assert costs["ratio"] == pytest.approx(costs["window_ms"] / costs["streamed_ms"])


def test_bench_leads_with_the_stations_that_a_taught_model_allows():
    assert re.match(r"\d+ cores would hold about \d+ busy stations", output("polaract", "bench"))


def test_more_cores_hold_more_cameras_until_the_services_own_process_is_full(monkeypatch):
    def held(cores, in_python):
        monkeypatch.setattr(bench, "usable_cores", lambda: cores)
        return bench.cameras_held(2, 1, 10, in_python)

    assert [held(cores, True) for cores in (1, 2, 16)] == [10, 17, 17]
    assert [held(cores, False) for cores in (1, 2, 16)] == [10, 20, 35]


def test_the_demo_prints_predictions_beside_the_truth_and_offers_your_models(tmp_path, bundle):
    shutil.copytree(bundle, tmp_path / "models/mine")
    with serving(tmp_path, None, "--demo") as server:
        words = server.process.stdout.readline().split()
        catalog = server.http.get("/v1/models").json()
    demo, mine = catalog["models"]
    assert (mine["name"], catalog["folder"]) == ("mine", str(tmp_path / "models"))
    assert words[words.index("true:") + 1] == words[words.index("predicted:") + 1]
    assert ({*demo["labels"]} - {"unknown"}, demo["size"]) == (set(Action), "408x341")
    assert "only the simulated" in demo["description"]
