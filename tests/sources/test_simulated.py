import csv
from collections import Counter
from itertools import islice, pairwise

import numpy as np
import pytest

from polaract.polarization.layouts import bare_planes
from polaract.polarization.reduce import Size
from polaract.polarization.stokes import aop_degrees, dop, stokes
from polaract.sources.simulated.disturbances import Cause, Disturbance
from polaract.sources.simulated.optics import through_pane
from polaract.sources.simulated.scene import Scene
from polaract.sources.simulated.sensor import BLACK_LEVEL
from polaract.sources.simulated.tasks import FPS, Work, recording
from polaract.sources.simulated.twins import LABELS, twin


def changed(a, b):
    """The share of pixels whose intensity differs by more than noise could."""
    return np.mean(abs(a.planes().mean(0) - b.planes().mean(0)) > 12)


def filmed(s0):
    light = np.dstack([s0, 0 * s0, 0 * s0]).astype(np.float32)
    return Scene(1).filmed(lambda: light, 0)


def test_each_angle_sees_its_own_point_so_that_only_aligned_planes_are_right_at_an_edge():
    frame = filmed(np.tile(np.where(np.arange(408) < 200, 0.1, 0.6), (341, 1)))
    bare, aligned = bare_planes(frame.pixels(), frame.layout), frame.planes()
    assert dop(stokes(bare[:, :, 199].mean(1))) > 0.15
    assert dop(stokes(aligned[:, :, 199].mean(1))) < 0.05


def test_the_sensor_has_a_black_level_hot_pixels_shot_noise_and_a_top():
    dark, dim, bright, blinded = (filmed(np.full((341, 408), x)).pixels() for x in (0, 0.1, 0.6, 9))
    assert np.median(dark) == BLACK_LEVEL and 50 < np.sum(dark > 20) < 200
    noise = [np.median(abs(np.diff(x[::2, ::2].astype(int), axis=0))) for x in (dim, bright)]
    assert noise[1] > noise[0] > 0
    assert blinded.min() == 255


def twins(task, seed):
    frames = (list(twin(task, label, seed, Size(204, 170)))[22] for label in LABELS[task][:2])
    return [stokes(frame.planes() - BLACK_LEVEL) for frame in frames]


@pytest.mark.parametrize("task", LABELS)
def test_twins_differ_in_polarization_and_not_in_intensity(task):
    differences = abs(np.subtract(*twins(task, 4)))
    differing = differences[1:].sum(0) > 4
    assert differing.sum() > 40
    assert differences[0, differing].mean() < 0.2 * differences[1:, differing].sum(0).mean()


def test_a_pane_at_brewsters_angle_mirrors_only_light_that_is_polarized_across_its_tilt():
    unpolarized = np.array([[[1.0, 0, 0]]])
    [[mirrored]] = through_pane(0 * unpolarized, unpolarized, np.arctan(1.5), np.radians(30))
    assert (dop(mirrored), aop_degrees(mirrored)) == pytest.approx((1, 120), abs=1e-3)


def test_simulated_materials_polarize_no_more_than_real_ones(real_data):
    with (real_data / "polarization/expected.csv").open() as file:
        real = {row["what"]: float(row["dop"]) for row in csv.DictReader(file)}

    def strongest(task):
        pairs = [twins(task, seed) for seed in range(3)]
        return np.median([np.sort(dop(a)[abs(a - b).sum(0) > 4])[-20] for a, b in pairs])

    assert 0.5 * real["glaze of the vase"] < strongest("materials") < real["lens cap"]
    pane = np.median([np.median(dop(twins("pane", seed)[0])) for seed in range(3)])
    assert 0.1 < pane < real["dimmer reflection in glass"]


@pytest.mark.parametrize("seed", range(3))
def test_quick_gestures_last_a_second_and_have_pauses(seed):
    actions = recording(Work.QUICK, seed, 5).actions()
    assert set(Counter(label for label, _, _ in actions).values()) == {5}
    assert all(0.8 < end - start < 1.2 for _, start, end in actions)
    assert all(after[1] - before[2] >= 1.5 for before, after in pairwise(actions))


@pytest.mark.parametrize("work", [Work.BUSY, Work.VISITS])
def test_long_actions_follow_each_other_without_a_pause(work):
    actions = recording(work, 1, 3).actions()
    assert min(Counter(label for label, _, _ in actions).values()) == 3
    assert all(2 <= end - start < 10.001 for _, start, end in actions)
    assert all(after[1] == pytest.approx(before[2]) for before, after in pairwise(actions))


def test_the_picture_moves_within_the_true_times_and_rests_before_them():
    footage = recording(Work.QUICK, 0, 1)
    _, start_s, end_s = footage.actions()[0]
    frames = list(islice(footage.frames(), round((end_s + 0.5) * FPS)))
    moved_s = [b.time_s for a, b in pairwise(frames) if changed(a, b) > 0.01]
    assert moved_s[0] == pytest.approx(start_s, abs=0.2)
    assert moved_s[-1] == pytest.approx(end_s, abs=0.2)


@pytest.mark.parametrize("cause", Cause)
def test_a_disturbance_shows_only_while_it_lasts(cause):
    footage, disturbance = recording(Work.IDLE, 0, 1), Disturbance(cause, 1, 3, seed=1)

    def effect(at_s):
        calm, disturbed = (
            footage.scene.render(footage.script[0], at_s, d) for d in (None, disturbance)
        )
        return changed(calm, disturbed)

    assert effect(0.9) == effect(3.1) == 0
    assert max(map(effect, (1.9, 2.0, 2.05))) > 0.02
