"""The cache of an STP-Net's frames."""

import numpy as np
import pytest

from polaract.polarization.reduce import Reduction
from polaract_exporter.recipe import load_recipe
from polaract_exporter.stpnet.frame_cache import frame_clips
from tests.teaching.footage import ArrayClip


def cached(frames):
    """The described clip of (T, 4, H, W) frames, and the frames as the network would get them."""
    recipe = load_recipe("stpnet", ["fps=10", f"size={frames.shape[3]}x{frames.shape[2]}"])
    [clip] = frame_clips([(own := ArrayClip.of(frames, 10)).example("a")], recipe, None)
    reduction = Reduction(recipe.size)
    return clip, np.array([np.dstack(x.reduced(reduction)) for x in own.frames(polarized=True)])


@pytest.mark.parametrize("peak", [0, 3, 255, 4095, 65535])
def test_cached_frames_come_back_in_any_order_and_within_a_percent(peak):
    rng = np.random.default_rng(peak)
    clip, frames = cached(rng.integers(0, peak + 1, (29, 4, 8, 9), np.uint16))
    positions = rng.integers(29, size=50)
    assert abs(clip.read(positions) - frames[positions]).max() <= 0.01 * frames.mean()


def test_the_cache_keeps_a_glint_in_the_dark_and_is_small_for_a_still_scene():
    frames = np.zeros((24, 4, 40, 50), np.uint16)
    frames[5, :, 3, 3] = 65535
    assert cached(frames)[0].read(np.array([5]))[0, 3, 3] == pytest.approx(65535, rel=1e-3)
    rng = np.random.default_rng(0)
    (scene := rng.uniform(2000, 9000, (40, 50)))[0, 0] = 20000
    frames = rng.normal(scene, 20, frames.shape).clip(max=19000).astype(np.uint16)
    assert (cached(frames)[0].folder / "pixels").stat().st_size < frames.nbytes / 5
