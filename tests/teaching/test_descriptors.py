import cv2
import numpy as np
import pytest

from polaract.features.descriptors import HISTOGRAMS, KINDS, Describer, mirrored
from polaract.features.motion import SIZE, of_intensity, optical_flow, pyramid
from polaract.features.pooling import ClipSum, RunningSums, window_weights
from polaract.polarization.reduce import reduce
from tests.teaching.footage import moving, shifted, texture


def described(frames):
    polarized = frames.ndim == 4
    describer = Describer(polarized)
    planes = frames if polarized else frames[:, None].repeat(4, 1)
    return [describer.update(reduce(each, SIZE)) for each in planes]


@pytest.mark.parametrize("shift", [(1, 0), (-2.5, 1.5), (0, -4)])
def test_the_flow_is_the_true_shift(shift):
    picture = 1 + 0.4 * texture(np.random.default_rng(0), grain=8)
    later = shifted(picture, *shift, cv2.BORDER_REFLECT)
    flow = optical_flow([pyramid(picture)], [pyramid(later)])
    assert 2 * np.median(flow, axis=(0, 1)) == pytest.approx(shift, abs=0.25)


@pytest.mark.parametrize("seed", range(3))
def test_noise_gain_and_a_moving_camera_are_no_motion(seed):
    rng = np.random.default_rng(seed)
    action = described(moving("left", seed))[-1].weights.sum()
    ground = 100 + 50 * texture(rng, grain=8)
    scenes = {
        "dark": rng.poisson(ground, (6, 72, 96)),
        "flicker": ground * rng.uniform(0.4, 1, (6, 1, 1)),
        "shade": ground * (1 - rng.uniform(0, 0.5, (6, 1, 1)) * np.linspace(0, 1, 96)),
        "shaken": [
            shifted(ground, *rng.uniform(-1.5, 1.5, 2), cv2.BORDER_REFLECT) for _ in range(6)
        ],
    }
    for name, frames in scenes.items():
        assert described(np.array(frames, np.float32))[-1].weights.sum() < 0.1 * action, name


def test_a_thing_before_a_blank_wall_is_not_taken_for_the_camera():
    skin = 0.5 + 0.3 * texture(np.random.default_rng(0), (30, 30))
    earlier, later = (pyramid(1 + shifted(skin, x, 20)) for x in (30, 33))
    motion = of_intensity(earlier, later)
    assert motion.camera is None
    assert 2 * motion.flow[17, 24] == pytest.approx((3, 0), abs=0.5)


def test_a_mirror_image_has_the_mirrored_descriptors():
    frames = moving("right", dop=0.4)[:6]
    own = described(frames)[-1]
    image = described(frames[:, [0, 3, 2, 1], :, ::-1])[-1]
    for kind, name in enumerate(KINDS):
        place = own.weights[kind].argmax()
        column, row = own.cells[kind, place]
        [twin] = np.flatnonzero((image.cells[kind] == (14 - column, row)).all(1))
        found, wanted = (
            x.descriptors[kind, at, :HISTOGRAMS] / 400 for x, at in ((image, twin), (own, place))
        )
        assert found @ wanted[mirrored(name)] >= max(0.9, found @ wanted - 1e-6), name


@pytest.mark.parametrize("lag", [0, 2, 6])
def test_a_clips_sum_is_its_definition_in_any_chunks_and_ignores_idle_time(lag):
    rng = np.random.default_rng(0)
    vectors, motion = rng.normal(size=(9, 2)).astype(np.float32), rng.uniform(0, 2, 9)
    padded = np.stack([np.pad(vectors[:, 0], (5, lag)), np.pad(vectors[:, 1], (5 + lag, 0))], 1)
    clip = ClipSum([0, lag])
    for part in (slice(0, 3), slice(3, 4), slice(4, 11), slice(11, None)):
        clip.add(padded[part], np.pad(motion, (5, lag))[part])
    frames = motion.sum() ** 2 / (motion**2).sum()
    ramp = [2 * (motion[:t].sum() + motion[t] / 2) / motion.sum() - 1 for t in range(9)]
    wanted = [vectors.sum(0), sum(r * v for r, v in zip(ramp, vectors, strict=True))]
    assert clip.vectors() == pytest.approx(np.array(wanted) / frames, abs=1e-5)


def test_running_sums_give_each_windows_mean_and_keep_a_faint_motion_after_hours():
    windows, rng = [(0, 4), (2, 9), (9, 30)], np.random.default_rng(0)
    sums, weights = RunningSums(30, 5), window_weights(windows)
    vectors = np.vstack([np.zeros((30, 5)), 1000 * rng.random((20_000, 5)), rng.random((70, 5))])
    for count, vector in enumerate(vectors[30:].astype(np.float32), 1):
        sums.add(vector)
        if count < 100 or count > 20_065:
            expected = weights @ vectors[count : count + 30]
            assert sums.means(windows) == pytest.approx(expected, rel=1e-4)
