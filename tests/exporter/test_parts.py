"""The parts of STP-Net's training that stand in for plainer arithmetic, each against that."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import mahalanobis

from polaract_exporter.recipe import load_recipe
from polaract_exporter.stpnet.frame_file import FrameWriter, read_frames
from polaract_exporter.stpnet.network import Network
from polaract_exporter.stpnet.novelty import Novelty


@pytest.mark.parametrize("frames", [9, 10, 11, 12, 23])
def test_the_fast_convolutions_give_the_plain_ones_features_and_gradients(frames):
    torch.manual_seed(frames)
    layers = "[{filters: 5, stride: 2}, {filters: 6, time: 5, pool: 2}, {filters: 4, space: 1}]"
    [branch] = Network(load_recipe("stpnet", [f"layers={layers}"]), labels=2).branches
    seen, direction = torch.randn(3, branch.input.channels, frames, 13, 18), torch.randn(3, 8)
    plain, fast = (
        [x, *torch.autograd.grad((x * direction).sum(), list(branch.parameters()))]
        for x in (branch(seen), branch.time_first(seen.transpose(0, 2)))
    )
    for ours, expected in zip(fast, plain, strict=True):
        assert torch.allclose(ours, expected, atol=1e-4 * float(expected.detach().abs().max()))


def stored(path, frames):
    with path.open("wb") as file:
        writer = FrameWriter(file)
        for frame in frames:
            writer.add(frame)
        writer.flush()
    return lambda at: read_frames(path, np.array(writer.offsets), frames.shape[1:], np.array(at))


@pytest.mark.parametrize("peak", [0, 3, 255, 4095, 65535])
def test_cached_frames_come_back_in_any_order_and_within_a_percent(tmp_path, peak):
    rng = np.random.default_rng(peak)
    frames = rng.integers(0, peak + 1, (29, 6, 7, 4), np.uint16)
    positions = rng.integers(29, size=50)
    read = stored(tmp_path / "pixels", frames)(positions)
    assert abs(read - frames[positions]).max() <= 0.01 * frames.mean()


def test_the_cache_keeps_a_glint_in_the_dark_and_is_small_for_a_still_scene(tmp_path):
    frames = np.zeros((24, 40, 50, 4), np.uint16)
    frames[5, 3, 3] = 65535
    assert stored(tmp_path / "glint", frames)([5])[0, 3, 3] == pytest.approx(65535, rel=1e-3)
    rng = np.random.default_rng(0)
    frames = rng.normal(rng.uniform(2000, 9000, (40, 50, 1)), 20, frames.shape).astype(np.uint16)
    stored(tmp_path / "still", frames)
    assert (tmp_path / "still").stat().st_size < frames.nbytes / 5


def test_unknown_takes_an_actions_score_by_mahalanobis_distance():
    rng = np.random.default_rng(0)
    targets = np.arange(4000) % 2
    roots = rng.normal(size=(4000, 3)) @ rng.normal(size=(3, 3)) + 30 + 9 * targets[:, None]
    features, novelty = torch.tensor(roots**2).float(), Novelty(3, labels=2)
    novelty.fit(features[:2000], torch.tensor(targets[:2000]))
    covariance = np.cov(roots[:2000:2].T) / 2 + np.cov(roots[1:2000:2].T) / 2
    precision = np.linalg.inv(covariance + 0.01 * np.trace(covariance) * np.eye(3))
    expected = [mahalanobis(x, roots[:2000:2].mean(0), precision) for x in roots[-6:]]
    assert novelty.distances(features[-6:])[:, 0].tolist() == pytest.approx(expected, rel=0.01)

    novelty.limit(features[2000:], torch.tensor(targets[2000:]), actions=[0], keep=0.98)
    taken_for_first = novelty(features, torch.eye(2)[[0] * 4000]).argmax(1)
    assert (taken_for_first[::2] == 0).float().mean() == pytest.approx(0.98, abs=0.01)
    assert (taken_for_first[1::2] == 2).all()
    assert novelty(0 * features[:1], torch.eye(2)[1:]).argmax() == 1  # That label is no action.
