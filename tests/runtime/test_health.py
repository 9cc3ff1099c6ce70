from polaract.capture.protocol import FrameReport
from polaract.pipeline.picture_check import Doubt, Fault
from polaract.pipeline.zones import MISSING_FRAMES, Gap
from polaract.polarization.layouts import Layout
from polaract.runtime.health import Health, ZoneHealth
from polaract.schemas import CameraReport
from polaract.sources.source import Heartbeat


def streaming(camera_fps=10):
    health, zone = Health(CameraReport(id="a", source="genicam")), ZoneHealth(10, 0.1)
    health.assigned([zone], None, None, 0)
    for index in range(5):
        arrive(health, index / camera_fps)
    assert health.report.state == "warming_up"
    health.on_prediction(zone, 1, lag_s=0.02, model_s=0.01)
    assert health.report.state == "streaming"
    return health, zone


def arrive(health, time_s, *items, finding=None):
    health.on_frame(FrameReport(time_s, Layout.MOSAIC, list(items), finding=finding), time_s)


def test_frames_without_results_are_not_fresh():
    health, _ = streaming()
    assert health.fresh(2)
    arrive(health, 20)
    assert not health.fresh(20)


def test_a_gap_means_warming_up_again():
    health, zone = streaming()
    arrive(health, 2, ("key", Gap(MISSING_FRAMES)))
    health.on_gap(zone, None, 2)
    assert (health.report.state, health.report.gaps, health.fresh(2)) == ("warming_up", 1, False)


def test_a_blind_camera_is_not_fresh_and_is_counted_once():
    health, _ = streaming()
    for time_s in (1.1, 1.2):
        arrive(health, time_s, finding=Fault.FROZEN)
    assert (health.report.state, health.report.cause) == ("blind", Fault.FROZEN.value)
    assert (health.fresh(1.2), health.bad_pictures) == (False, {"frozen": 1})


def test_a_doubt_is_shown_and_leaves_the_camera_fresh():
    health, _ = streaming()
    arrive(health, 0.5, finding=Doubt.KNOCKED)
    report = health.report
    assert (report.state, report.doubt, report.cause) == (
        "streaming",
        "knocked",
        Doubt.KNOCKED.value,
    )
    assert (health.fresh(1.2), health.bad_pictures) == (True, {"knocked": 1})
    arrive(health, 0.6)
    assert (report.doubt, report.cause) == (None, None)


def test_a_slow_camera_says_so():
    assert streaming()[0].report.cause is None
    assert "too slow for its model, which needs 10 fps" in streaming(camera_fps=5)[0].report.cause


def test_frequent_losses_get_a_hint_and_each_kind_is_counted():
    health, _ = streaming()
    for heartbeat in [Heartbeat.INCOMPLETE] * 3 + [Heartbeat.MISSING, Heartbeat.DROPPED]:
        health.on_heartbeat(heartbeat, 1)
    report = health.report
    assert (report.state, "MTU" in report.cause) == ("streaming", True)
    assert (report.frames_lost, report.frames_missing, report.frames_overrun) == (4, 1, 1)


def test_only_incomplete_frames_mean_offline_until_a_whole_one():
    health, zone = streaming()
    health.on_heartbeat(Heartbeat.INCOMPLETE, 1)
    assert (health.report.state, health.report.cause) == ("streaming", None)
    health.on_heartbeat(Heartbeat.INCOMPLETE, 4)
    assert "MTU" in health.report.cause
    assert (health.report.state, health.report.frames_lost) == ("offline", 2)
    health.on_gap(zone, None, 4)
    arrive(health, 4.1)
    assert health.report.state == "warming_up"
