from collections import deque

import pytest

from polaract.runtime.load_shedder import LoadShedder

FPS, WINDOW, TICK_S = 4.5, 35, 0.01


def simulate(
    cameras, capacity, seconds, stall_s=0, left=0, silent=(), costs=(1,), windows=(WINDOW,), fps=FPS
):
    """A machine that computes `capacity` cameras' frames, oldest first.

    It stalls once, and meanwhile has only the share `left` of that.
    """
    shedder, queue, credit = LoadShedder(), deque(), 0.0
    for camera in silent:
        shedder.grants(camera, WINDOW / fps, 0, 0)
    run, sent, predictions, latest_s = [0] * cameras, 0, [0] * cameras, 0.0
    for now_s in (tick * TICK_S for tick in range(round(seconds / TICK_S))):
        while (at_s := sent / cameras / fps) <= now_s:
            queue.append((sent % cameras, at_s))
            sent += 1
        credit = min(credit, 1) + capacity * fps * TICK_S * (
            left if 60 < now_s < 60 + stall_s else 1
        )
        while queue and credit >= 1:
            camera, at_s = queue.popleft()
            cost, window = costs[camera % len(costs)], windows[camera % len(windows)]
            granted = shedder.grants(camera, window / fps, now_s - at_s, now_s)
            run[camera], credit = (run[camera] + 1) * granted, credit - granted * cost
            if run[camera] >= window:
                predictions[camera] += 1
                latest_s = max(latest_s, now_s - at_s)
    return predictions, latest_s


@pytest.mark.parametrize(("cameras", "capacity"), [(3, 1.5), (8, 4), (64, 32), (40, 10), (33, 32)])
def test_overloaded_cameras_stay_fresh_and_lose_alike(cameras, capacity):
    predictions, latest_s = simulate(cameras, capacity, seconds=900, windows=(12,))
    assert latest_s < 1
    assert min(predictions) > 0.8 * max(predictions)
    assert sum(predictions) > 0.7 * int(capacity) * FPS * 900


@pytest.mark.parametrize("cameras", [4, 12])
def test_cameras_with_different_models_share_one_budget(cameras):
    mix = {"costs": (0.3, 1, 1.7, 1), "windows": (12, 4, 8)}
    predictions, _ = simulate(cameras, cameras / 2, seconds=300, **mix)
    assert min(predictions) > 0.6 * sum(predictions) / cameras


def test_one_stall_costs_no_window():
    assert simulate(32, 100, 80, stall_s=0.8)[0] == simulate(32, 100, 80)[0]


def test_a_stall_on_a_busy_machine_stops_few_cameras():
    stalled, steady = (simulate(32, 46, 80, stall_s)[0] for stall_s in (0.5, 0))
    assert sum(a != b for a, b in zip(stalled, steady, strict=True)) <= 7


def test_all_cameras_are_back_three_minutes_after_the_machine_recovers():
    before, after = (simulate(64, 100, end_s, stall_s=40, left=0.02)[0] for end_s in (280, 300))
    assert min(b - a for a, b in zip(before, after, strict=True)) >= 20 * FPS - 1


def test_twice_the_load_at_a_high_rate_keeps_most_of_the_throughput():
    predictions, _ = simulate(44, 22, 120, fps=30)
    assert sum(predictions) > 0.85 * 22 * 30 * 120


def test_a_camera_that_falls_silent_starves_no_other():
    predictions, _ = simulate(3, 1.5, 300, silent=["gone"])
    assert min(predictions) > 200


def test_a_camera_that_leaves_holds_no_place():
    shedder = LoadShedder()
    assert shedder.grants("a", 8, 0, 0)
    assert shedder.grants("b", 8, 0.5, 0)
    assert [shedder.grants("b", 8, 0.5, now_s) for now_s in (0.1, 0.4)] == [True, False]
    shedder.leave("b")
    assert shedder.grants("c", 8, 0, 0.41)
