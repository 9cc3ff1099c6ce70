"""When the tracker looks for people, in drawn scenes with a detector that knows the truth."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from polaract.recognizers.actar.actor import Tracklet, ranked_tracks
from polaract.recognizers.actar.evidence import ActarMethod
from polaract.recognizers.actar.flow import Flow
from polaract.recognizers.actar.people import PersonTracker, Tracking

THRIFTY = Tracking(refresh_every=20, pose_every=2, coarse_flow=True)


class Scene:
    """A textured room of 320x240, under a camera's noise and a wavering exposure."""

    def __init__(self, settings=THRIFTY):
        self.rng = np.random.default_rng(0)
        self.room, self.body = self.texture(240, 320) // 2 + 100, self.texture(90, 36) // 2
        self.flow, self.window, self.detections = Flow(None), [], []
        self.tracker = PersonTracker(self, settings)

    def texture(self, *shape):
        noise = cv2.blur(self.rng.random(shape), (7, 7))
        return cv2.normalize(noise, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)

    def detect(self, _):
        self.detections.append(len(self.window))
        return np.reshape([[*box, 0.9] for box in self.boxes], (-1, 5))

    def show(self, *lefts, screen=False, bystander=()):
        picture = self.room.copy()
        self.boxes = [*bystander, *([left, 100, left + 36, 190] for left in lefts)]
        for left in lefts:
            picture[100:190, left : left + 36] = self.body
        if screen:
            picture[10:50, 250:310] = self.texture(40, 60)
        picture = picture * self.rng.uniform(0.97, 1.03) + self.rng.normal(0, 2, picture.shape)
        self.window.append(self.tracker.update(picture.clip(0, 255).astype(np.uint8)))
        return self.window[-1].people


def test_a_card_without_the_settings_is_tracked_as_it_was_trained():
    scene = Scene(ActarMethod())
    for _ in range(10):
        scene.show(50)
    assert scene.detections == [0, 3, 6, 9]
    assert all(frame.posed for frame in scene.window)


@pytest.mark.parametrize("settings", [Tracking(detect_every=4), THRIFTY])
def test_a_small_mover_is_chosen_over_a_large_still_person_and_followed(settings):
    scene = Scene(settings)
    for left in range(10, 106, 6):
        people = scene.show(left, bystander=[[190, 20, 300, 230]])
        assert people[2].box == pytest.approx(scene.boxes[1], abs=3)
    assert ranked_tracks(scene.window) == [2, 1]


def test_coarse_flow_measures_about_as_much_motion():
    scene, box = Scene(), np.array([56, 100, 92, 190])
    scene.show(50), scene.show(56)
    pictures = [frame.picture for frame in scene.window]
    fine, coarse = (scene.flow(*pictures, coarse).amount(box) for coarse in (False, True))
    assert [fine, coarse] == pytest.approx([36 * 90 * 5.6] * 2, rel=0.25)


@pytest.mark.parametrize("lefts", [(), (50,)])
def test_a_still_scene_is_detected_once_and_needs_no_flow(lefts):
    scene = Scene()
    scene.flow = None
    people = [scene.show(*lefts) for _ in range(50)]
    assert (scene.detections, len(people[-1])) == ([0], len(lefts))
    assert people[1] is people[-1]


def test_someone_who_moves_on_the_spot_is_detected_at_each_refresh_and_posed_in_turns():
    scene = Scene()
    for place in range(45):
        assert list(scene.show(50 + 2 * (place % 2))) == [1]
    assert (len(scene.detections), np.diff(scene.detections).max()) == (3, 20)
    actor = Tracklet.of(scene.window, 1, lambda *_: np.zeros((17, 3)))
    assert actor.places.tolist() == list(range(0, 45, 2))


def test_a_creep_too_slow_to_show_between_two_frames_is_followed():
    scene = Scene()
    for place in range(60):
        people = scene.show(50 + place // 3)
    assert people[1].box == pytest.approx(scene.boxes[0], abs=3)


@pytest.mark.parametrize("screen", [False, True])
def test_a_newcomer_is_found_at_once_and_a_flickering_screen_costs_few_detections(screen):
    scene = Scene()
    for _ in range(30):
        scene.show(50, screen=screen)
    assert len(scene.detections) <= 3
    assert len(scene.show(50, 200, screen=screen)) == 2


@pytest.mark.parametrize("before", ["black", "another room"])
def test_a_change_of_the_whole_scene_is_not_taken_for_noise(before):
    scene = Scene()
    scene.boxes, picture = [], scene.texture(240, 320) * (before != "black")
    for _ in range(5):
        scene.tracker.update(picture)
    assert len(scene.show(50)) == 1


@pytest.mark.parametrize("step", [2, 12, 28])
def test_a_runner_keeps_one_track(step):
    scene = Scene()
    for left in range(0, 284, step)[:30]:
        assert scene.show(left)[1].box == pytest.approx(scene.boxes[0], abs=5)
    assert ranked_tracks(scene.window) == [1]


def test_someone_who_vanishes_leaves_no_box_behind():
    scene = Scene()
    for _ in range(5):
        scene.show(50)
    assert not any(scene.show() for _ in range(30))
    assert len(scene.detections) == 2


@pytest.mark.parametrize("shape", [(480, 3), (2, 640), (40, 40), (1200, 1600)])
def test_any_shape_of_picture_is_tracked(shape):
    box = np.array([[0, 0, shape[1] / 2, shape[0] / 2, 0.9]])
    tracker = PersonTracker(SimpleNamespace(flow=Flow(None), detect=lambda _: box), THRIFTY)
    picture = np.zeros(shape, np.uint8)
    for place in range(4):
        cv2.circle(picture := picture.copy(), (9 * place, 9 * place), 12, 60 * place + 60, -1)
        people = tracker.update(picture).people
    assert len(people) == 1
