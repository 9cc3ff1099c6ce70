from dataclasses import replace

import numpy as np
import pytest

from polaract.clips.reader import Clip
from polaract.clips.recording import write_recording
from polaract.errors import ClipError
from polaract.labels.examples import Recording
from polaract.training.cache import DescribedClip
from polaract.training.windows import windows_of
from polaract_exporter.recipe import load_recipe
from polaract_exporter.stpnet.dataset import WindowCutter
from polaract_exporter.stpnet.frame_cache import frame_clips
from tests.labels.recordings import example, timed

RECIPE = load_recipe("stpnet", ["fps=10", "frames=14", "size=8x8"])


def drawn(clips, examples):
    """The times of each example's random windows."""
    rng, found = np.random.default_rng(0), windows_of(clips, examples, 1.3, 10)
    return [
        x.clip.times_s[[WindowCutter(x, RECIPE).random(rng) for _ in range(200)]] for x in found
    ]


def filmed(folder, times_s, example):
    write_recording(folder / "a.mkv", ((x, np.ones((4, 8, 8), np.uint8)) for x in times_s), 10)
    examples = [replace(example, recording=Recording(Clip(folder / "a.mkv")))]
    return frame_clips(examples, RECIPE, folder), examples


def test_a_short_clip_is_shown_looped_or_once_amid_stillness():
    examples = [example("wave", 0, 0.6, kind="clip")]
    [windows] = drawn([DescribedClip(examples, None, np.arange(6) / 10)], examples)
    assert 0.3 < (np.diff(windows) >= 0).all(1).mean() < 0.7
    assert (np.ptp(windows, axis=1) >= 0.39).all()


def test_a_timed_window_has_an_actions_label_while_it_holds_half_of_it():
    examples = timed([("wave", 4, 5)], 8)
    clips = [DescribedClip(examples, None, np.arange(100) / 10)]
    before, action, after = drawn(clips, examples)
    ends_s = [(each[:, -1].min(), each[:, -1].max()) for each in (before, action, after)]
    assert np.allclose(ends_s, [(1.3, 4.3), (4.4, 5.8), (5.9, 7.9)], atol=0.11)
    assert after.max() < 8  # The rest is unlabelled.
    assert drawn(clips, examples[2:])[0].min() >= 5  # And so is what is held out.


@pytest.mark.parametrize("kind", ["timed", "clip"])
def test_no_window_spans_a_gap(tmp_path, kind):
    times_s = np.delete(np.arange(100), range(60, 66)) / 10
    windows = np.vstack(drawn(*filmed(tmp_path, times_s, example("wave", 0, 10, kind=kind))))
    assert np.diff(windows).max() < 0.25
    assert (windows.max() > 6) == (kind == "timed")


def test_frames_that_the_pipeline_would_take_for_gaps_are_refused(tmp_path):
    with pytest.raises(ClipError, match="too far apart"):
        filmed(tmp_path, np.arange(10.0), example("wave", 0, 10, kind="clip"))
