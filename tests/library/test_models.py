import gc
import shutil

import numpy as np
import pytest
import torch
from rich.console import Console

import polaract
from polaract import progress
from polaract.polarization.reduce import reduce
from polaract.training.cache import fingerprint
from polaract.training.teaching.again import Lessons
from polaract_exporter.recipe import load_recipe
from polaract_exporter.stpnet.export import load_network
from polaract_exporter.training import Data, train
from tests.samples import FPS, QUICK, SPEEDS, blobs, mosaic, write_video

CLIPS = {label: [blobs(label, 24, 10 * n + i) for i in range(4)] for n, label in enumerate(SPEEDS)}


@pytest.fixture(scope="module")
def network(bundle):
    return polaract.load_model(str(bundle))


@pytest.fixture(scope="module")
def taught():
    return polaract.teach(CLIPS, fps=FPS)


def test_an_array_a_file_and_a_loop_give_the_same_answers(network, tmp_path):
    frames = np.concatenate([blobs("left", 60), blobs("right", 60)])
    video = write_video(tmp_path / "clip.mkv", mosaic(frames))
    zones, rules = {"middle": (0, 0.125, 1, 0.75)}, {"min_duration_s": 0.2, "start_score": 0.45}
    answer = network.classify(frames, fps=FPS, zones=zones, rules=rules)
    assert [(e.label, e.zone) for e in answer.events] == [("left", "middle"), ("right", "middle")]
    for clip, options in (np.moveaxis(frames, 1, 3), {}), (frames.T, {"axes": "WHCT"}):
        assert (
            network.classify(clip, FPS, zones=zones, rules=rules, **options).scores == answer.scores
        )
    aligned = network.classify(polaract.split_angles(video), fps=FPS)
    for clip in video, mosaic(frames):
        found = network.classify(clip, fps=FPS, layout="mosaic")
        assert found.scores == pytest.approx(aligned.scores, abs=1e-4)

    pipeline = polaract.Pipeline(
        network, {"middle": polaract.Zone(zones["middle"], network, rules)}
    )
    results = [
        x for frame in polaract.read_frames(frames, fps=FPS) for x in pipeline.update(*frame)
    ]
    results += pipeline.finish("the clip ended")
    ends = [x for x in results if x.type == "event" and x.phase == "end"]
    assert ends == answer.events


def test_a_networks_features_are_torchs_pooled_features(data_set, tmp_path):
    """It reads pictures, since flow at the level of the noise would magnify float32's rounding."""
    recipe = load_recipe("stpnet", [*QUICK, "flow_scales=[]", "epochs=1", "validation=0"])
    train(recipe, Data(data_set, fps=FPS), bundle := tmp_path / "m")
    network, (reference, card) = polaract.load_model(bundle), load_network(bundle)

    @torch.no_grad()
    def pooled(frames):
        window = np.stack([reduce(planes, card.size) for planes in frames], 1, dtype=np.float32)
        [seen] = reference.see(torch.from_numpy(window)[None], reference.recipe.shrink)
        return reference.branches[0](seen)[0].numpy()

    frames = np.concatenate([blobs("left", 30), blobs("right", 30)])
    assert np.allclose(network.features(frames[:35], fps=FPS), pooled(frames[:35]), atol=1e-3)
    mean = np.mean([pooled(frames[start : start + 35]) for start in (0, 18, 25)], axis=0)
    assert np.allclose(network.features(frames, fps=FPS), mean, atol=1e-3)
    repeated = pooled(frames[np.arange(35) % 30])
    assert np.allclose(network.features(frames[:30], fps=FPS), repeated, atol=1e-3)
    part = network.features(frames, FPS, box=(0, 0, 0.5, 1))
    assert np.array_equal(part, network.features(frames[..., :16], FPS))


def test_the_demo_is_loaded_by_name_unless_a_folder_has_that(bundle, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "place" in polaract.load_model("demo").labels
    shutil.copytree(bundle, "demo")
    assert "left" in polaract.load_model("demo").labels


def test_a_model_taught_from_arrays_knows_new_clips_and_their_features(taught):
    known = {x: sum(taught.features(clip, fps=FPS) for clip in CLIPS[x]) for x in ("left", "right")}
    for label in known:
        new = blobs(label, 24, seed=99)
        assert taught.classify(new, fps=FPS).label == label
        vector = taught.features(new, fps=FPS)
        assert max(known, key=lambda x: known[x] @ vector) == label
    assert taught.card.training.examples == {"left": 4, "right": 4, "none": 4}
    assert taught.report


def test_files_teach_the_same_model_as_arrays_and_it_is_saved(taught, tmp_path):
    for label, clips in CLIPS.items():
        (tmp_path / "data" / label).mkdir(parents=True)
        for number, clip in enumerate(clips):
            np.save(tmp_path / "data" / label / f"{number}.npy", clip)
    shares, new = [], blobs("left", 24, seed=99)
    polaract.teach(
        tmp_path / "data", tmp_path / "a", fps=FPS, progress=lambda _, x: shares.append(x)
    )
    assert shares[-1] == 1
    taught.save(tmp_path / "b")
    a, b = (polaract.load_model(tmp_path / name) for name in "ab")
    assert b.classify(new, FPS).scores == taught.classify(new, FPS).scores
    assert a.classify(new, FPS).scores == pytest.approx(b.classify(new, FPS).scores, abs=0.05)

    polaract.load_model("demo").save(tmp_path / "a")
    with pytest.raises(polaract.BundleError, match="has been replaced"):
        a.save(tmp_path / "c")
    with pytest.raises(polaract.SettingError, match=r"exists and is no bundle"):
        taught.save(tmp_path / "data")


def test_an_unsaved_models_folder_goes_with_it(taught, monkeypatch):
    monkeypatch.setattr(
        "polaract.training.teaching.teacher.teach", lambda _, out, *rest: taught.save(out)
    )
    model = polaract.teach(CLIPS, fps=FPS)
    folder = model.path.parent
    assert folder.exists()
    del model
    gc.collect()
    assert not folder.exists()


@pytest.fixture
def examples_read(monkeypatch):
    """Stops `teach` where it has read its data, and returns the examples."""

    class ReadError(Exception):
        pass

    def stop(data, *_):
        raise ReadError(Lessons.of(data).examples)

    def read(data, **options):
        with pytest.raises(ReadError) as stopped:
            polaract.teach(data, **options)
        return stopped.value.args[0]

    monkeypatch.setattr("polaract.training.teaching.teacher.teach", stop)
    return read


def test_timed_examples_of_one_array_are_one_recording_as_in_a_manifest(examples_read, tmp_path):
    recording = mosaic(blobs("left", 100))
    np.save(tmp_path / "a.npy", recording)
    (tmp_path / "a.csv").write_text("path,label,start,end\na.npy,1,0.5,1.5\na.npy,Up,3,4\n")
    given = [(recording, 1, np.float32(0.5), 1.5), polaract.Example(recording.copy(), "Up", 3, 4)]
    named = [(tmp_path / "a.npy", *example[1:]) for example in given]
    for data in (given, named, tmp_path / "a.csv"):
        examples = examples_read(data, fps=FPS, layout="mosaic", zones={"top": (0, 0, 1, 0.5)})
        assert [(e.label, e.start_s, e.end_s) for e in examples] == [
            *[("none", 0, 0.5), ("1", 0.5, 1.5), ("none", 1.5, 3), ("Up", 3, 4), ("none", 4, 5)]
        ]
        assert {(e.recording.zone, e.clip.layout) for e in examples} == {("top", "mosaic")}


def test_an_array_that_is_changed_in_place_is_not_taken_from_the_cache(examples_read):
    clip = blobs("left")
    [before] = examples_read({"left": [clip]}, fps=FPS)
    clip[20, 3, 10, 10] += 1
    [after] = examples_read({"left": [clip]}, fps=FPS)
    assert fingerprint(before.clip) != fingerprint(after.clip)


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        (CLIPS, {"fps": None}, r"left\[0\]: .*give fps"),
        ({"left": CLIPS["left"][0]}, {}, "give left a list of clips"),
        ({"left": [np.full((9, 8, 8), np.nan)]}, {}, r"\nleft\[0\]: .* not finite"),
        ({"left": [None]}, {}, r"left\[0\]: expected a path or an array"),
        ({"left": CLIPS["left"], "right": []}, {}, "right has no clips"),
        (CLIPS["left"], {}, r"data\[0\]: expected \(frames, label\)"),
        ([(CLIPS["left"][0], "left", 1, 9)], {}, r"data\[0\]: 1 to 9 s reaches past"),
        (
            [(CLIPS["left"][0], "left", 0, 1, None, "top")],
            {},
            r"zones={.top.: \(X, Y, W, H\)}",
        ),
        (CLIPS, {"model_fps": 900}, "^model_fps: "),
        (CLIPS, {"keep": 2}, "^keep: "),
        (CLIPS, {"mirrror": True}, "^unknown key mirrror"),
        ({}, {}, "needs examples"),
    ],
)
def test_teachings_errors_name_the_argument(data, options, words):
    with pytest.raises(polaract.PolaractError, match=words):
        polaract.teach(data, **{"fps": FPS} | options)


def test_a_models_errors_name_the_argument(network):
    for call, words in {
        lambda: network.classify(blobs("left")): "give fps",
        lambda: network.classify(mosaic(blobs("left")), fps=FPS): "give layout",
        lambda: network.features(blobs("left", 2), fps=FPS): "too short",
        lambda: polaract.load_model("demo", device="gpu"): "device must be one of auto, cpu, cuda",
        lambda: network.classify(blobs("left"), FPS, zones=[(0, 0, 1, 1)]): "zones must give",
        lambda: polaract.load_model("missing"): "missing is no bundle",
    }.items():
        with pytest.raises(polaract.PolaractError, match=words):
            call()


def test_a_notebook_gets_no_progress_bar(monkeypatch, capsys):
    monkeypatch.setattr(progress, "console", Console(force_jupyter=True))
    assert list(progress.track(range(3), "Counting")) == [0, 1, 2]  # A bar warns of ipywidgets.
    assert capsys.readouterr() == ("", "")
