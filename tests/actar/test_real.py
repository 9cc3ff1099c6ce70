"""The real pretrained parts, on real people."""

import shutil
from collections import Counter
from itertools import islice

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from benchmarks import people
from polaract.clips.reader import Clip
from polaract.errors import BundleError
from polaract.evaluation.scoring import evaluate
from polaract.labels.datasets import read_examples
from polaract.pipeline.classify import classify, frames_for
from polaract.pipeline.pipeline import Pipeline
from polaract.polarization.reduce import Size, reduce
from polaract.recognizers.actar import people as tracking
from polaract.recognizers.actar.masking import PersonMask
from polaract.recognizers.actar.tracker import overlaps
from polaract.recognizers.bundle import read_card
from polaract.recognizers.bundle_writing import write_card
from polaract.recognizers.loading import load
from polaract_exporter.actar import autoencoder
from polaract_exporter.cli import app
from polaract_exporter.comparison import read_rows
from polaract_exporter.recipe import load_recipe
from polaract_exporter.training import Data, train
from tests.browser import browser_page
from tests.labels.recordings import frames_of
from tests.programs import eventually, messages, serving

SMALL = ["size=320x240", "frames=12", "predict_every=4", "grid_side=128", "backbone=resnet18"]
BOXER = "actions/kth/boxing/person15_boxing_d1_uncomp.avi"


@pytest.fixture(scope="module")
def manifest(real_data, tmp_path_factory):
    rows = ["path,label,subject,ranges"]
    for label, subjects in {"boxing": ["01_d1", "21_d1"], "walking": ["01_d1", "06_d1"]}.items():
        for subject, take in (name.split("_") for name in subjects):
            path = real_data / f"actions/kth/{label}/person{subject}_{label}_{take}_uncomp.avi"
            rows.append(f"{path},{label},{subject},20-58")
    (path := tmp_path_factory.mktemp("kth") / "manifest.csv").write_text("\n".join(rows))
    return path


def trained(manifest, out, *settings):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(autoencoder, "STEPS", 100)
        return train(load_recipe("actar", [*SMALL, *settings]), Data(manifest), out)


@pytest.fixture(scope="module")
def actar(manifest, pose_models_folder, tmp_path_factory):
    trained(manifest, bundle := tmp_path_factory.mktemp("models") / "actar", "mirror=true")
    return bundle


@pytest.fixture
def boxer(real_data, tmp_path):
    frames = islice(Clip(real_data / BOXER).frames(polarized=False), 0, 48, 2)
    np.save(tmp_path / "boxer.npy", [frame.planes()[0] for frame in frames])
    return Clip(tmp_path / "boxer.npy", fps=10)


def test_poses_are_near_cocos(pose_models, real_data):
    assert people.mean_oks(pose_models, real_data / "coco") >= 0.68


def test_the_int8_detector_finds_what_the_float_one_does(
    pose_models, pose_models_folder, real_data
):
    exact, matches = tracking.PoseModels(pose_models_folder, "cpu").detect, []
    for path in sorted((real_data / "coco/images").iterdir())[:3]:
        sure = (found := exact(picture := cv2.imread(path, cv2.IMREAD_GRAYSCALE)))[:, 4] > 0.9
        matches += list(overlaps(found[sure, :4], pose_models.detect(picture)[:, :4]).max(1))
    assert len(matches) >= 3
    assert np.mean(matches) > 0.9


def test_the_filter_finds_displaced_joints(real_data, monkeypatch):
    monkeypatch.setattr(autoencoder, "STEPS", 600)
    auc, rejected = people.filter_auc(real_data / "coco")
    assert (auc >= 0.95, rejected < 0.05) == (True, True)


def test_the_mover_is_chosen_on_either_side_and_at_either_size(pose_models, real_data):
    assert sum(people.mover_is_chosen(pose_models, real_data / "actions/kth", pairs=4)) >= 3


def test_the_person_mask_keeps_the_person_alone(pose_models_folder, boxer):
    frame = reduce(next(boxer.frames(polarized=False)).planes(), Size(160, 120))
    masked = PersonMask(pose_models_folder, "cpu")(frame)
    kept = masked[0] > 0
    assert 0.03 < kept.mean() < 0.2
    assert frame[0][kept].mean() < 0.6 * frame[0][~kept].mean()  # He wears dark clothes.


def test_a_stranger_is_recognized_from_few_detections_and_poses(actar, boxer, monkeypatch):
    model, calls = load(actar), Counter()
    for name in ("detect", "pose"):

        def counted(*arguments, name=name, part=getattr(model.pose_models, name)):  # noqa: B008
            calls[name] += 1
            return part(*arguments)

        monkeypatch.setattr(model.pose_models, name, counted)
    answer = classify("m", model, frames_for(model.card, boxer))
    assert (answer.label, len(answer.timeline), calls) == ("boxing", 4, {"detect": 2, "pose": 12})
    left, top, right, bottom = answer.actor.box
    assert all(left < x < right and top < y < bottom for x, y, _ in answer.actor.joints[11:15])
    assert {part["licence"] for part in read_card(actar).parts.values()} == {"Apache-2.0"}


def test_a_still_person_costs_nothing_until_they_move(actar, boxer, monkeypatch):
    model = load(actar)
    frames = [frame.reduced(model.card.reduction) for frame in boxer.frames(polarized=False)]
    stream = model.stream()

    def after(more):
        for frame in more:
            stream.update(frame)
        return stream.predict()

    resting = after(frames[:1] * 14)
    with monkeypatch.context() as patch:
        for part in (model.pose_models, "detect"), (model.pose_models, "flow"), (model, "gather"):
            patch.delattr(*part)
        assert after(frames[:1] * 25) == resting
    assert resting == model.predict(list(stream.window))
    assert after(frames[1:5]) == model.predict(list(stream.window)) != resting


def test_each_window_of_a_still_person_has_its_own_times(actar, boxer):
    pipeline, planes = Pipeline(model := load(actar)), next(boxer.frames(polarized=False)).planes()
    rng, fps = np.random.default_rng(0), model.card.fps
    frames = (planes + rng.integers(2, size=planes.shape[1:]) for _ in range(60))
    results = [r for n, frame in enumerate(frames) for r in pipeline.update(frame, n / fps)]
    lasts = [result.last_frame for result in results if result.type == "prediction"]
    assert lasts == list(range(model.card.frames - 1, 60, model.stride))
    with pytest.raises(ValueError, match="frozen"):
        results[0].label = "other"


def test_a_bundle_of_other_descriptors_is_refused(actar, tmp_path):
    card = read_card(own := shutil.copytree(actar, tmp_path / "own"))
    card.training.descriptors = 99
    write_card(own, card)
    with pytest.raises(BundleError, match="upgrade"):
        load(own)


def test_no_person_gives_none_with_that_reason(actar, tmp_path):
    np.save(tmp_path / "empty.npy", np.random.default_rng(0).integers(90, 99, (8, 60, 80)))
    model = load(actar)
    answer = classify("m", model, frames_for(model.card, Clip(tmp_path / "empty.npy", fps=10)))
    assert (answer.label, answer.score, answer.reason) == ("none", 1, "no person")


def test_a_card_without_none_names_no_action_in_windows_without_a_person(actar):
    model = load(actar)
    model.card = model.card.model_copy(update={"labels": ["boxing", "walking"]})
    empty = tracking.TrackedFrame(np.zeros((60, 80), np.uint8))
    glimpse = tracking.TrackedFrame(empty.picture, {1: tracking.Person(np.array([0, 0, 9, 9]), 1)})
    for window in ([empty], [empty] * 12, [glimpse] * 2 + [empty] * 10):
        assert model.predict(window).label == "none"


def test_evaluating_equals_serving(actar, manifest):
    example, model = read_examples(manifest)[-1], load(actar)
    served = classify("m", model, frames_of(example, model.card)).scores
    assert evaluate(actar, [example]).scores[0] == pytest.approx(list(served.values()), abs=1e-5)


def test_ablations_and_fine_tuning_train_from_the_cache(
    actar, manifest, boxer, tmp_path, monkeypatch
):
    assert len(read_rows(["actar-ablation", "actar-clusters"], [], 1)) == 5 + 33
    plain = [
        "actors=all",
        "selection=random",
        "encoding=cartesian",
        "filter=false",
        "movement=false",
        "motion=false",
    ]
    with monkeypatch.context() as patch:
        patch.delattr(tracking.PersonTracker, "update")
        trained(manifest, tmp_path / "m", *plain, "epochs=1", "key_poses=3")
    model = load(tmp_path / "m")
    assert sum(
        classify("m", model, frames_for(model.card, boxer)).scores.values()
    ) == pytest.approx(1)


def test_explain_draws_the_actor_and_the_grid(actar, boxer, tmp_path):
    words = ["explain", actar, boxer.path, "--fps", 10, "--out", tmp_path / "a.png"]
    assert CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).exit_code == 0
    assert (cv2.imread(tmp_path / "a.png") == (0, 220, 255)).all(2).sum() > 2000


def test_live_predictions_carry_the_actor_and_the_page_draws_them(actar, boxer, tmp_path):
    camera = {"source": {"type": "file", "path": boxer.path, "fps": 10}, "model": "actar"}
    with serving(tmp_path, {"models": actar.parent, "cameras": {"a": camera}}) as server:
        with server.stream() as stream:
            prediction = next(messages(stream, "prediction"))
        assert (prediction["label"], len(prediction["actor"]["joints"])) == ("boxing", 17)
        with browser_page() as page:
            page.goto(f"{server.url}/#/cameras/a")
            overlay = page.locator(".picture canvas")
            painted = """c => {
                const copy = new OffscreenCanvas(c.width + 1, c.height + 1).getContext("2d");
                if (c.width) copy.drawImage(c, 0, 0);
                return copy.getImageData(0, 0, c.width + 1, c.height + 1).data.some(Boolean);
            }"""
            assert eventually(lambda: overlay.evaluate(painted), 60)
