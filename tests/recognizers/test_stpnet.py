import json
import shutil
from itertools import islice
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from polaract import SHIPPED_MODELS
from polaract.clips.reader import Clip
from polaract.config import SimulatedSource
from polaract.errors import BundleError, SettingError
from polaract.parallel import usable_cores
from polaract.pipeline.classify import classify, frames_for
from polaract.polarization.reduce import reduce
from polaract.recognizers.bundle import find_bundles, read_card, stamp
from polaract.recognizers.bundle_writing import drafted, remove_abandoned_drafts, write_card
from polaract.recognizers.loading import load
from polaract.sources.simulated.feed import frames
from tests.samples import FPS, SPEEDS, blobs


def whole_window(bundle):
    session = onnxruntime.InferenceSession(bundle / "window.onnx")
    return lambda run: session.run(None, {"window": np.stack(run, 1, dtype="f4")[None]})[0][0]


def posted(model, tmp_path, clip):
    np.save(tmp_path / "clip.npy", clip)
    return classify("m", model, frames_for(model.card, Clip(tmp_path / "clip.npy", fps=FPS)))


def test_streaming_equals_the_whole_window_for_thousands_of_frames(float_bundle):
    model = load(float_bundle)
    labels = list(SPEEDS) * 40
    run = np.concatenate([blobs(label, 27, seed) for seed, label in enumerate(labels)])
    run = [reduce(frame, model.card.size) for frame in run]
    reference, stream, seen = whole_window(float_bundle), model.stream(), set()
    for count, frame in enumerate(run, 1):
        stream.update(frame)
        if count >= 35 and count % 7 == 0:
            prediction = stream.predict()
            assert np.allclose(
                list(prediction.scores.values()), reference(run[count - 35 : count]), atol=1e-3
            )
            seen.add(prediction.label)
    assert count > 3000
    assert {"left", "right"} <= seen


@pytest.mark.parametrize(("left_out", "tolerance"), [("step.*.onnx", 1e-3), ("nothing", 0.02)])
def test_the_demo_streams_as_its_window_answers(tmp_path, left_out, tolerance):
    ignore = shutil.ignore_patterns(left_out)
    demo = load(shutil.copytree(SHIPPED_MODELS / "demo", tmp_path / "demo", ignore=ignore))
    scene = frames(SimulatedSource(type="simulated", seed=11, fps=4.5))
    run, stream = list(islice(scene, 45)), demo.stream()
    for frame in run:
        stream.update(frame.reduced(demo.card.reduction))
    expected = whole_window(SHIPPED_MODELS / "demo")([frame.planes() for frame in run[-35:]])
    assert np.allclose(list(stream.predict().scores.values()), expected, atol=tolerance)


def test_the_window_graph_is_static_but_for_the_batch(bundle):
    session = onnxruntime.InferenceSession(bundle / "window.onnx")
    [window] = session.get_inputs()
    assert (window.shape, window.type) == (["batch", 4, 35, 24, 32], "tensor(float)")
    batch = np.stack([blobs("left"), blobs("right")], dtype="f4").swapaxes(1, 2)
    assert session.run(None, {"window": batch})[0].argmax(1).tolist() == [0, 2]


def test_a_short_clip_repeats(model, tmp_path):
    short = blobs("left", count := model.card.fewest_frames)
    assert count < 30
    answer = posted(model, tmp_path, short)
    assert answer.timeline is None
    repeated = short[np.arange(35) % count]
    assert answer.scores == pytest.approx(posted(model, tmp_path, repeated).scores)


def test_a_long_clip_gets_a_timeline(model, tmp_path):
    clip = np.concatenate([blobs("left", 40), blobs("right", 60)])
    answer = posted(model, tmp_path, clip)
    first, last = answer.timeline[0], answer.timeline[-1]
    assert len(answer.timeline) == 66
    assert (first.label, first.first_frame, first.last_frame) == ("left", 0, 34)
    assert (last.label, last.start_s, last.end_s) == ("right", 65 / FPS, 99 / FPS)
    assert last.scores == pytest.approx(posted(model, tmp_path, clip[65:]).scores, abs=1e-5)
    assert answer.score == pytest.approx(np.mean([s.scores[answer.label] for s in answer.timeline]))


def test_black_frames_give_finite_scores(model, tmp_path):
    clip = blobs("left")
    clip[10:20] = 0
    assert sum(posted(model, tmp_path, clip).scores.values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"format_version": 99}, "upgrade polaract"),
        ({"size": "64x50"}, "shapes"),
        ({"labels": ["a", "b"]}, "shapes"),
        ({"fps": 0}, "fps"),
    ],
)
def test_a_wrong_card_is_refused(bundle, tmp_path, change, words):
    card = shutil.copytree(bundle, tmp_path / "copy") / "model.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | change))
    with pytest.raises(BundleError, match=words):
        load(card.parent)


@pytest.mark.parametrize("graph", ["step.int8.onnx", "step.onnx", "window.onnx"])
def test_a_graph_from_another_bundle_is_refused(tmp_path, graph):
    mixed = shutil.copytree(Path(__file__).parents[1] / "stored/1/models/blobs", tmp_path / "m")
    write_card(mixed, read_card(mixed))
    assert load(mixed, "cpu").precision == "int8"
    other = onnx.load(mixed / graph)
    [bias] = [w for w in other.graph.initializer if w.name.endswith("output.bias")]
    bias.raw_data = np.float32([0, 9, 0]).tobytes()
    onnx.save(other, mixed / graph)
    with pytest.raises(BundleError, match=f"{graph}.* not of the same model"):
        load(mixed)


def test_a_graph_tells_its_labels_rate_and_layout(bundle, tmp_path):
    write_card(copy := shutil.copytree(bundle, tmp_path / "copy"), read_card(bundle))
    facts = onnxruntime.InferenceSession(copy / "window.onnx").get_modelmeta().custom_metadata_map
    assert (json.loads(facts["labels"]), facts["fps"]) == (["left", "none", "right"], "20")
    assert facts["input_layout"].startswith("NCTHW, where C is angles 0, 45, 90, 135")


def test_a_killed_runs_draft_is_removed_and_a_running_ones_is_not(tmp_path):
    (tmp_path / ".old.x.draft/old").mkdir(parents=True)
    with drafted(tmp_path / "new") as draft:
        remove_abandoned_drafts(tmp_path)
        assert list(tmp_path.iterdir()) == [draft.parent]


def test_a_precision_can_be_asked_for(bundle):
    for precision in ("float32", "float16", "int8"):
        assert load(bundle, "cpu", precision=precision).precision == precision


def test_a_damaged_graph_is_named(bundle, tmp_path):
    (shutil.copytree(bundle, tmp_path / "copy") / "step.onnx").write_bytes(b"half")
    with pytest.raises(BundleError, match=r"step\.onnx"):
        load(tmp_path / "copy")


def test_only_finished_bundles_are_found(bundle, tmp_path):
    shutil.copytree(bundle, tmp_path / "done")
    shutil.copytree(bundle, tmp_path / ".draft")
    (tmp_path / "recipes").mkdir()
    assert list(find_bundles(tmp_path)) == ["done"]


def test_cuda_is_never_silently_the_cpu(bundle, model):
    if model.device == "cuda":
        assert load(bundle, "cuda").device == "cuda"
    else:
        with pytest.raises(SettingError, match="can't use a GPU"):
            load(bundle, "cuda")


def test_a_containers_quota_bounds_the_cores(tmp_path):
    (tmp_path / "cpu.max").write_text("50000 100000\n")
    assert usable_cores(tmp_path / "cpu.max") == 1


def test_replacing_a_bundle_keeps_the_users_files_and_their_saving_reloads_nothing(
    bundle, tmp_path
):
    own = shutil.copytree(bundle, tmp_path / "own")
    before = stamp(own)
    shutil.copytree(bundle, own / "v1")
    for name in ("notes.json", "both.txt"):
        (own / name).write_text("old")
    assert stamp(own) == before
    with drafted(own) as draft:
        for name in ("model.json", "both.txt"):
            (draft / name).write_text("new")
    texts = {path.name: path.read_text() for path in own.iterdir() if path.is_file()}
    assert texts == {"model.json": "new", "both.txt": "new", "notes.json": "old"}
    assert load(own / "v1").card.labels == read_card(bundle).labels
