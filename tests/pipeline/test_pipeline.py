from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polaract import SHIPPED_MODELS
from polaract.clips.frame import Frame, cropped
from polaract.config import SimulatedSource
from polaract.errors import ClipError, SettingError
from polaract.pipeline.classify import classify
from polaract.pipeline.pipeline import Pipeline, Zone
from polaract.polarization.boxes import Box, parse_zones
from polaract.polarization.layouts import Layout, tiled
from polaract.recognizers.loading import load
from polaract.sources.simulated.feed import frames as simulated_frames
from polaract.sources.simulated.script import episodes
from tests.pipeline.toy import Counting, picture, scene
from tests.samples import bare, mosaic

QUICK = {"start_score": 0.5, "end_score": 0.5, "min_duration_s": 0.2, "end_after_s": 0.2}


def results(frames, model=None, zones=None):
    pipeline = Pipeline(model or Counting(), zones, QUICK)
    return [r for frame in frames for r in pipeline.update(*frame)] + pipeline.finish()


def spans(found):
    ends = (r for r in found if r.type == "event" and r.phase == "end")
    return [(e.label, pytest.approx((e.start_s, e.end_s), abs=0.11)) for e in ends]


def classified(frames, model=None, **options):
    clip = [
        Frame(index, time_s, np.moveaxis(planes, 0, 2).view, Layout.ANGLES)
        for index, (planes, time_s) in enumerate(frames)
    ]
    return classify("m", model or Counting(events=QUICK), lambda: clip, **options)


@pytest.mark.parametrize("times_s", [(4, 5), (0.2, 1.1), (0, 3), (6.9, 7.7), (6, 7.9)])
@pytest.mark.parametrize("fps", [10, 25])
def test_an_event_has_the_actions_own_times_also_near_either_end(times_s, fps):
    assert spans(results(scene(8, ("walk", *times_s), fps=fps))) == [("walk", times_s)]


def test_an_action_that_lasts_to_the_end_says_so():
    *_, end = results(scene(4, ("walk", 2, 9)))
    assert (end.end_s, end.reason) == (3.9, "the frames ended")


@given(st.lists(st.sampled_from([0.04] * 12 + [0, 0.08, 0.29, 0.31, 2, -60]), max_size=150))
def test_no_window_spans_a_gap_or_a_step_back(steps_s):
    rng, times_s = np.random.default_rng(0), np.cumsum([1000, *steps_s])
    found = results((picture(rng, "walk"), time_s) for time_s in times_s)
    for result in found:
        assert result.start_s <= result.end_s
        if result.type == "prediction":
            steps = np.diff(times_s[result.first_frame : result.last_frame + 1])
            assert 0 <= steps.min() <= steps.max() < 0.3
    phases = [r.phase for r in found if r.type == "event" and r.phase != "update"]
    assert phases == ["start", "end"] * (len(phases) // 2)


def test_an_event_ends_although_the_model_fails_as_the_run_ends():
    pipeline = Pipeline(Counting(), rules=QUICK)
    assert any(r.type == "event" for f in scene(3, ("walk", 1, 9)) for r in pipeline.update(*f))
    (zone := pipeline.zones[None])._window._stream = None
    with pytest.raises(AttributeError):
        zone.finish("lost")
    assert [event.phase for event in zone.finish("failed", model_works=False)] == ["end"]


def test_a_short_clip_of_a_model_with_a_stride_has_its_event():
    model = Counting(frames=31, stride=10)
    model.needs_whole_window = False
    assert spans(results(scene(2, ("walk", 0, 9)), model)) == [("walk", (0, 1.9))]


def test_a_model_with_a_stride_predicts_every_so_many_frames_and_at_the_end():
    found = results(scene(1.9), Counting(stride=3))
    assert [prediction.last_frame for prediction in found] == [10, 13, 16, 18]


def test_each_zone_has_its_own_window_model_and_rules():
    rng = np.random.default_rng(0)
    frames = [
        (
            picture(rng, "walk" if 20 <= n <= 40 else "none", "fall" if 30 <= n <= 60 else "none"),
            n / 10,
        )
        for n in range(90)
    ]
    zones = {
        "left": (0, 0, 0.5, 1),
        "right": Zone((0.5, 0, 0.5, 1), Counting(frames=21, fps=20)),
        "strict": Zone((0, 0, 0.5, 1), rules={"min_duration_s": 5}),
    }
    found = results(frames, zones=zones)
    by_zone = {name: spans(r for r in found if r.zone == name) for name in zones}
    assert by_zone == {"left": [("walk", (2, 4))], "right": [("fall", (3, 6))], "strict": []}


@given(st.floats(0, 0.9), st.floats(0, 0.9), st.floats(0.001, 1), st.floats(0.001, 1))
def test_a_zone_is_the_same_planes_in_each_layout(x, y, width, height):
    planes = np.random.default_rng(0).integers(256, size=(4, 21, 31), dtype=np.uint8)
    box = Box(x, y, width * (1 - x), height * (1 - y))
    stored = {
        Layout.ANGLES: np.moveaxis(planes, 0, 2),
        Layout.MOSAIC: mosaic(planes)[..., None],
        Layout.QUAD: tiled(planes)[..., None],
    }
    a, b, c = (bare(cropped(Frame(0, 0, p.view, layout), box)) for layout, p in stored.items())
    assert np.array_equal(a, b)
    assert np.array_equal(a, c)
    assert a.shape[1:] == pytest.approx((21 * box.height, 31 * box.width), abs=2)


@pytest.mark.parametrize("text", ["a=0,0,2,1", "a=0,0,1", "a=x,0,1,1", "0,0,1,1", "a=nan,0,1,1"])
def test_a_wrong_zone_is_refused(text):
    with pytest.raises(SettingError, match="zone"):
        parse_zones([text])


def test_a_frame_that_could_be_a_mosaic_is_not_guessed_at():
    with pytest.raises(ClipError, match="split_angles"):
        Pipeline(Counting()).update(np.ones((40, 40)), 0)
    with pytest.raises(ClipError, match="finite"):
        Pipeline(Counting()).update(np.full((4, 40, 40), np.nan), 0)


def test_a_long_clip_is_named_for_the_one_action_in_it():
    answer = classified(scene(27, ("fall", 12, 14)))
    assert (answer.label, spans(answer.events), answer.warnings) == (
        "fall",
        [("fall", (12, 14))],
        [],
    )
    assert classified(scene(27)).label == "none"


def test_a_clip_shorter_than_a_window_has_its_event_and_a_warning():
    answer = classified(scene(0.8, ("walk", 0, 1)))
    assert (answer.label, spans(answer.events)) == ("walk", [("walk", (0, 0.7))])
    assert "shorter than the model's window" in answer.warnings[0]


def test_a_clip_that_cant_be_classified_says_why():
    short, sparse = (
        classified(scene(s, ("walk", 0, 9), fps=fps)) for s, fps in [(0.2, 10), (9, 2)]
    )
    assert (short.label, short.events, "too short" in short.reason) == ("unknown", [], True)
    assert (sparse.label, "too far apart" in sparse.reason) == ("unknown", True)
    black = classified((0 * planes, time_s) for planes, time_s in scene(5))
    assert (black.label, black.reason) == ("none", "the picture is black")


def test_a_clips_zones_have_their_own_events():
    answer = classified(scene(9, ("walk", 3, 5)), zones=parse_zones(["r=.5,0,.5,1", "l=0,0,.5,1"]))
    assert (answer.label, answer.zone, [e.zone for e in answer.events]) == ("walk", "l", ["l"])


def test_the_demo_dates_a_new_scenes_action_and_wont_classify_a_scrap_of_it():
    source, demo = (
        SimulatedSource(type="simulated", seed=77, fps=4.5),
        load(SHIPPED_MODELS / "demo"),
    )
    first, second = islice(episodes(source.seed), 2)
    clip = list(islice(simulated_frames(source), int(second.keys[0][0] * source.fps)))
    answer = classify("demo", demo, lambda: clip)
    [event] = answer.events
    assert (answer.label, event.label, answer.warnings) == (first.action, first.action, [])
    assert (event.start_s, event.end_s) == pytest.approx(first.core_s, abs=1)
    scrap = classify("demo", demo, lambda: clip[12:18])
    assert (scrap.label, "too short" in scrap.reason) == ("unknown", True)


def test_a_models_name_is_refused_with_what_to_give_instead():
    with pytest.raises(SettingError, match=r"load_model.*'demo'"):
        Pipeline("demo")
