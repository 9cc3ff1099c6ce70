from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polaract.clips.sampling import Sampler, centre_indices, even_indices, sample


def timed(times):
    return [SimpleNamespace(index=index, time_s=time_s) for index, time_s in enumerate(times)]


@given(st.floats(2, 100), st.floats(1, 30), st.floats(0, 1e5), st.integers(0))
def test_each_moment_gets_its_nearest_frame_despite_losses(source_fps, fps, start_s, seed):
    kept = np.random.default_rng(seed).random(100) > 0.2
    kept[:2] = True
    times = start_s + np.flatnonzero(kept) / source_fps
    gaps = np.flatnonzero(np.diff(times) > 3 / fps)
    times = times[: gaps[0] + 1] if len(gaps) else times
    picked = list(sample(timed(times), fps))
    assert len(picked) >= int((times[-1] - times[0]) * fps) + 1
    for number, frame in enumerate(picked):
        moment_s = start_s + number / fps
        assert abs(frame.time_s - moment_s) <= abs(times - moment_s).min() + 0.0025


def test_a_camera_at_the_models_rate_is_never_waited_for():
    sampler = Sampler(4.5)
    for frame in timed(np.arange(200) / 4.5 + np.random.default_rng(0).normal(0, 0.005, 200)):
        assert sampler.update(frame) == [frame]


def test_one_burst_doesnt_delay_all_later_frames():
    sampler, frames = Sampler(4.5), timed([0, 0.001, *(np.arange(1, 60) / 4.5 - 0.02)])
    picked = [sampler.update(frame) for frame in frames]
    assert picked[20:] == [[frame] for frame in frames[20:]]


@pytest.mark.parametrize(("source_fps", "fps"), [(30, 12), (25, 10), (20, 4.5), (4.5, 4.5)])
def test_rounding_to_milliseconds_changes_no_choice(source_fps, fps):
    times = np.arange(300) / source_fps
    exact, rounded = ([f.index for f in sample(timed(t), fps)] for t in (times, times.round(3)))
    assert exact == rounded


def test_a_gap_is_more_than_three_periods():
    sampler, (first, near, far) = Sampler(10), timed([0, 0.3, 0.31])
    sampler.update(first)
    assert (sampler.follows_gap(near), sampler.follows_gap(far)) == (False, True)


def test_the_papers_ways_to_fill_a_window():
    assert even_indices(12, 4) == [1, 4, 7, 10]
    assert even_indices(2, 4) == [0, 0, 1, 1]
    assert centre_indices(10, 4) == [3, 4, 5, 6]
    assert centre_indices(3, 7) == [0, 1, 2, 0, 1, 2, 0]
