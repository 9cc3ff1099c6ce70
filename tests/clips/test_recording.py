from functools import partial
from unittest.mock import ANY

import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polaract.capture.protocol import RecordOrder
from polaract.capture.recorder import Recorder, RecordingSummary
from polaract.capture.requests import ActiveRecording
from polaract.clips.coding import Encoder
from polaract.clips.frame import Frame
from polaract.clips.preview import frames_near, webm
from polaract.clips.reader import Clip
from polaract.clips.recording import partial_file, write_recording
from polaract.errors import ClipError
from polaract.polarization.layouts import Layout, tiled
from polaract.polarization.reduce import Size
from polaract.polarization.views import View


def read(path):
    return [(x.time_s, x.planes()) for x in Clip(path).frames(polarized=True)]


def noise(count, shape=(4, 12, 16), dtype="u1"):
    frames = np.random.default_rng(0).integers(np.iinfo(dtype).max + 1, size=(count, *shape))
    return [(number / 10, frame.astype(dtype)) for number, frame in enumerate(frames)]


@given(
    st.sampled_from([1, 4]), st.integers(1, 40), st.integers(1, 40), st.sampled_from(["u1", "u2"])
)
def test_every_pixel_and_time_comes_back(tmp_path_factory, planes, height, width, dtype):
    frames = noise(3, (planes, height, width), dtype)
    write_recording(path := tmp_path_factory.mktemp("take") / "a.mkv", frames, 10)
    for (time_s, found), (wanted_s, wanted) in zip(read(path), frames, strict=True):
        assert time_s == pytest.approx(wanted_s) and np.array_equal(found[:planes], wanted)


def test_other_programs_play_it_and_know_its_length_and_rate(tmp_path):
    write_recording(path := tmp_path / "a.mkv", frames := noise(30), 10)
    with av.open(path) as container:
        assert (container.duration / av.time_base, container.streams[0].guessed_rate) == (3, 10)
    player = cv2.VideoCapture(path)
    player.set(cv2.CAP_PROP_POS_FRAMES, 17)
    assert np.array_equal(player.read()[1][..., 0], tiled(frames[17][1]))


def test_seeking_reads_no_earlier_frames(tmp_path):
    write_recording(path := tmp_path / "a.mkv", noise(600), 10)
    with av.open(path) as container:
        container.seek(0)
        assert len(container.streams[0].index_entries) >= 120
    assert 44.5 <= next(frames_near(Clip(path), 45.2)).time_s <= 45.2


def test_an_unfinished_one_holds_each_frame_that_was_given(tmp_path):
    def frames():
        yield from noise(7)
        raise OSError

    with pytest.raises(OSError):
        write_recording(path := tmp_path / "a.mkv", frames(), 10)
    assert not path.exists() and len(read(partial_file(path))) == 7


def test_it_ends_where_the_size_changes(tmp_path):
    recorder, encoder = Recorder(path := tmp_path / "a.mkv", 10), Encoder()
    for time_s, planes in noise(3) + noise(6, (4, 10, 10))[3:]:
        recorder.add(time_s, encoder.of_planes(planes))
    assert recorder.done.result(10) == RecordingSummary(3, 0.2, ANY, 16, 12)
    assert len(read(path)) == 3
    with pytest.raises(ClipError, match="one size"):
        write_recording(path, noise(3) + noise(6, (4, 10, 10))[3:], 10)


def test_a_scrap_that_a_full_disk_leaves_is_not_kept(tmp_path, monkeypatch):
    monkeypatch.setattr("polaract.capture.recorder.free_bytes", lambda _: 0)
    active = ActiveRecording(RecordOrder(tmp_path / "a.mkv", 10, 10, Size(16, 12)))
    for index, (time_s, planes) in enumerate(noise(20)):
        active.update(Frame(index, time_s, partial(np.moveaxis, planes, 0, 2), Layout.ANGLES))
    assert "after 1.9 s, so nothing was kept" in str(active.outcome())


def test_damage_is_found_in_a_single_frame(tmp_path):
    write_recording(path := tmp_path / "a.mkv", noise(1), 10)
    with av.open(path) as container:
        packet = bytes(next(container.demux()))
    path.write_bytes(path.read_bytes().replace(packet, packet[:-9] + b"\0" + packet[-8:]))
    with pytest.raises(ClipError, match="damaged at frame 0"):
        read(path)


def test_a_slower_cameras_take_and_its_replay_state_their_true_rate(tmp_path):
    write_recording(take := tmp_path / "a.mkv", noise(30), fps=15)
    (replay := tmp_path / "a.webm").write_bytes(webm(Clip(take).frames(polarized=True), View.AOP))
    for player in map(cv2.VideoCapture, (take, replay)):
        assert player.get(cv2.CAP_PROP_FPS) == pytest.approx(10)
        assert player.get(cv2.CAP_PROP_FRAME_COUNT) == 30
