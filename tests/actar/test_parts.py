"""ActAR's stages on made-up input, and the seams for a user's own models."""

import warnings

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from polaract.errors import BundleError
from polaract.labels.splits import folds
from polaract.polarization.layouts import Layout
from polaract.polarization.reduce import Reduction, Size
from polaract.recognizers.actar.actor import Tracklet, ranked_tracks
from polaract.recognizers.actar.clustering import key_indices
from polaract.recognizers.actar.detector import MAX_PEOPLE
from polaract.recognizers.actar.encoding import polar
from polaract.recognizers.actar.grid import grid
from polaract.recognizers.actar.movement import movement
from polaract.recognizers.actar.people import Person, PoseModels, TrackedFrame
from polaract.recognizers.actar.picture import grey_of
from polaract.recognizers.actar.surroundings import motion_records, surroundings
from polaract.recognizers.actar.tracker import ByteTrack
from polaract.session import Session
from polaract.training.ridge import Origin
from polaract_exporter.actar.head import write_classifier
from polaract_exporter.actar.parts import install_pose_models
from polaract_exporter.onnx_export import write_onnx
from polaract_exporter.pretrained import DETR
from polaract_exporter.recipe import load_recipe
from tests.labels.recordings import example

with warnings.catch_warnings(action="ignore"):
    import supervision
    import trackers

POSE = np.random.default_rng(0).uniform(20, 80, (17, 3))


def walkers(seed):
    """Detections of four people who cross, with doubtful spells, misses and stray boxes."""
    rng = np.random.default_rng(seed)
    starts = np.array([[0, 0], [600, 70], [100, 300], [500, 390]]) + rng.uniform(-9, 9, (4, 2))
    speeds = np.array([[6, 0], [-6, 0], [4, 0], [-5, 0]])
    for frame in range(90):
        corners = starts + frame * speeds + rng.normal(0, 1, (4, 2))
        scores = rng.choice([0.9, 0.3, 0], 4, p=[0.8, 0.13, 0.07]) if frame > 2 else np.full(4, 0.9)
        rows = np.column_stack([corners, np.add(corners, (50, 120)), scores])[scores > 0]
        yield rng.permutation(np.vstack([rows, [[900, 900, 950, 990, 0.2]]]))


@pytest.mark.parametrize("seed", range(5))
def test_tracks_agree_with_the_trackers_package(seed):
    ours, theirs, pairs = ByteTrack(patience=30), trackers.ByteTrackTracker(), []
    for frame, found in enumerate(walkers(seed)):
        rows = {"row": np.arange(len(found))}
        reference = theirs.update(
            supervision.Detections(found[:, :4], confidence=found[:, 4], data=rows)
        )
        owners = ours.update(found)
        if frame:  # It names a track only from its second frame.
            named = zip(reference.data["row"], reference.tracker_id, strict=True)
            pairs += [(owners.get(row, -1), track) for row, track in named]
    assert len(set(pairs)) == len({a for a, _ in pairs}) == len({b for _, b in pairs}) == 5


def test_scraps_of_tracks_and_empty_rooms_have_no_actor():
    picture, box = np.zeros((9, 9), np.uint8), np.array([0, 0, 5, 5])
    window = [
        TrackedFrame(picture, {1: Person(box, 1)} | ({2: Person(box, 99)} if n < 4 else {}))
        for n in range(20)
    ]
    assert ranked_tracks(window) == [1]
    assert ranked_tracks([TrackedFrame(picture)] * 20) == ranked_tracks(window[:2]) == []


@given(st.floats(0.1, 50), st.floats(-500, 500))
def test_polar_encoding_ignores_place_and_size(scale, shift):
    assert np.allclose(polar(POSE[None] * scale + shift), polar(POSE[None]), atol=1e-4)


@pytest.mark.parametrize("method", ["dec", "kmeans", "gmm"])
def test_each_posture_gets_a_key_pose(method):
    postures = np.repeat(np.arange(4), [9, 6, 11, 9])
    points = 5 * np.eye(4)[postures] + np.random.default_rng(0).normal(0, 0.2, (35, 4))
    assert postures[key_indices(points, 4, method)].tolist() == [0, 1, 2, 3]
    assert len(set(key_indices(np.zeros((35, 4)), 8, method))) == 8
    assert key_indices(points[:3], 6, method) == [0, 0, 1, 1, 2, 2]


def performance(step=0.0):
    picture = np.full((100, 400), 200, np.uint8)
    boxes = [np.array([20 + step * n, 10, 80 + step * n, 90]) for n in range(8)]
    window = [TrackedFrame(picture, {1: Person(box, 0)}) for box in boxes]
    return Tracklet.of(
        window, 1, lambda moment, _: np.add(POSE, (moment.people[1].box[0] - 20, 0, 0))
    )


def test_the_grid_has_eight_crops_with_borders_of_three():
    filled = grid(performance(), range(8), 288, square=False).any(2)
    assert np.array_equal(filled[72], np.tile([False] * 3 + [True] * 66 + [False] * 3, 4))
    assert not filled[[0, 1, 2, 141, 142, 143, 144, 145, 146]].any()


def test_square_tiles_lie_three_by_three():
    filled = grid(performance(), range(8), 288, square=True).any(2)
    tile = [False] * 3 + [True] * 90 + [False] * 3
    assert np.array_equal(filled[48], tile * 3)
    assert np.array_equal(filled[240], tile * 2 + [False] * 96)


def test_movement_tells_pace_and_not_direction():
    left, right, still = (movement(performance(step), 10) for step in (-2, 2, 0))
    assert np.allclose(left, right, atol=1e-4)
    assert not np.allclose(right, still, atol=0.1)


def test_motion_is_described_around_the_actor_and_a_neighbour_and_not_for_a_far_stranger():
    def described(neighbour_moves, stranger_moves):
        window = []
        for place in range(8):
            picture = np.full((240, 640), 90, np.uint8)
            lefts = [60 + 2 * place, 170 - 3 * place * neighbour_moves]
            lefts.append(560 - 3 * place * stranger_moves)
            boxes = [np.array([left, 60, left + 40, 180]) for left in lefts]
            for left, top, right, bottom in boxes:
                picture[top:bottom, left:right] = 200
            window.append(TrackedFrame(picture, {n: Person(x, 1) for n, x in enumerate(boxes)}))
        actor = Tracklet.of(window, 0, lambda *_: np.zeros((17, 3)))
        assert surroundings(actor).tolist() == [60, 60, 210, 180]
        return motion_records(window, actor)["dense_motion"]["weights"].sum()

    assert described(False, True) == described(False, False) < 0.8 * described(True, False)


def classifier(folder, labels, inputs):
    """From 60 rows, which are of the first two labels in turn."""
    examples = [example(labels[n % 2], 0, 1, file=str(n), kind="clip") for n in range(60)]
    card = load_recipe("actar").card(examples, labels=labels, inputs=[], streams=True)
    card.parts["backbone"], origins = {}, [Origin(each, 0.5) for each in examples]
    backbone, splits = torch.nn.Identity(), folds(examples, 3)
    write_classifier(
        folder, card, backbone, inputs["grid"], inputs, origins, examples, splits, 0.99
    )
    return Session(folder / "classifier.onnx")


def test_a_head_calls_motion_unknown_that_is_like_none_of_its_actions(tmp_path):
    rng = np.random.default_rng(0)
    kinds = np.linalg.qr(rng.normal(size=(200, 3)))[0].T
    motion = (0.8 * kinds[[0, 1] * 31 + [2]] + rng.normal(0, 0.04, (63, 200))).astype("f4")
    noise = rng.normal(size=(63, 4)).astype("f4")
    inputs = {"grid": noise[:60], "movement": noise[:60], "motion": motion[:60]}
    [scores] = classifier(tmp_path, ["a", "b", "none", "unknown"], inputs).run(
        noise[60:], motion[60:]
    )
    assert scores.argmax(1).tolist() == [0, 1, 3]
    assert scores.sum(1).tolist() == pytest.approx([1, 1, 1])


@pytest.mark.parametrize("telling", ["grid", "movement"])
def test_the_grid_is_served_only_where_it_helps(tmp_path, telling):
    rng, targets = np.random.default_rng(0), np.arange(60) % 2
    inputs = {name: rng.normal(size=(60, 4)).astype("f4") for name in ("grid", "movement")}
    inputs[telling][:, 0] += 8 * targets
    session = classifier(tmp_path, ["a", "b", "none"], inputs)
    assert ("grid" in session.inputs) == (telling == "grid")
    assert session.run(*map(inputs.get, session.inputs))[0].argmax(1).tolist() == targets.tolist()


def test_people_keep_their_proportions():
    reduction = Reduction(Size(640, 480), for_people=True)
    assert grey_of(reduction(np.zeros((50, 200, 4), np.uint8), Layout.ANGLES)).shape == (160, 640)


class OwnDetector(torch.nn.Module):
    """A crowd in a row, and a chair."""

    def forward(self, picture):
        crowd = [[6.0 * n, 8, 6 * n + 5, 40, 0.9, 0] for n in range(50)]
        return torch.tensor([[[0, 0, 64, 64, 0.99, 56], *crowd]]) + 0 * picture.sum()


class OwnPose(torch.nn.Module):
    """Every joint is where the crop is brightest."""

    def forward(self, crop):
        return torch.nn.functional.avg_pool2d(crop[:, :1], 4).expand(-1, 17, -1, -1)


class OwnFlow(torch.nn.Module):
    def forward(self, first, second):
        return first[:, :2, :4, :4], (first - second)[:, :2]


def test_a_users_own_models_take_the_place_of_ours(tmp_path):
    def saved(module, *shapes, outputs=("y",)):
        inputs = {f"x{n}": torch.zeros(1, 3, *shape) for n, shape in enumerate(shapes)}
        write_onnx(module, inputs, list(outputs), path := tmp_path / type(module).__name__, False)
        return path

    detector, pose = saved(OwnDetector(), (320, 320)), saved(OwnPose(), (256, 192))
    flow = saved(OwnFlow(), (60, 80), (60, 80), outputs=("coarse", "fine"))
    credits, pose_models = (
        install_pose_models(tmp_path, detector, pose, flow),
        PoseModels(tmp_path, "cpu"),
    )
    assert credits["pose.onnx"]["source"] == "OwnPose"

    picture = np.zeros((480, 640), np.uint8)
    people = pose_models.detect(picture)
    assert (len(people), people[0].tolist()) == (MAX_PEOPLE, pytest.approx([0, 16, 10, 80, 0.9]))
    box = np.array([200.0, 100, 300, 340])
    assert pose_models.flow(picture + 2, picture).shift(box).tolist() == [16, 16]
    cv2.circle(picture, (230, 300), 4, 255, -1)
    assert np.allclose(pose_models.pose(picture, box)[:, :2], (230, 300), atol=5)

    install_pose_models(tmp_path, pose, pose)
    with pytest.raises(BundleError, match="a detector maps"):
        PoseModels(tmp_path, "cpu")


def test_without_a_network_it_says_which_file_to_put_where(tmp_path, monkeypatch):
    def offline(*_):
        raise ConnectionError

    monkeypatch.setenv("POLARACT_CACHE", str(tmp_path))
    monkeypatch.setattr(type(DETR), "_download", offline)
    with pytest.raises(BundleError, match=f"detr-resnet-50/resolve.*put it at {DETR.path}"):
        DETR.fetch()
    DETR.path.write_text("something else")
    with pytest.raises(BundleError, match="wrong checksum"):
        DETR.fetch()
