import math
import os
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polaract.capture.protocol import Configure, Output, RecordOrder
from polaract.capture.requests import ActiveRecording
from polaract.capture.ring import Ring
from polaract.capture.supervisor import Supervisor
from polaract.capture.worker import RingWriter
from polaract.capture.worker_client import WorkerClient
from polaract.clips.frame import Frame
from polaract.clips.reader import Clip
from polaract.config import SimulatedSource
from polaract.errors import CameraError
from polaract.pipeline.picture_check import Fault
from polaract.pipeline.zones import Region
from polaract.polarization.layouts import Layout
from polaract.polarization.reduce import Reduction, Size
from polaract.sources.source import CaptureSettings
from tests.programs import eventually


@pytest.mark.parametrize("first", [0, 1, 4, 9, 13])
def test_a_take_has_the_same_length_whenever_it_starts(first, tmp_path):
    take = ActiveRecording(RecordOrder(tmp_path / "take.mkv", 0.5, 20, Size(8, 8)))
    for index in range(first, first + 15):
        take.update(Frame(index, index / 20, lambda: np.ones((8, 8, 4), "u1"), Layout.ANGLES))
    assert take.recorder.done.result(10).frames == 11


@given(st.integers(1, 6), st.lists(st.integers(0, 8), max_size=40))
def test_the_ring_gives_a_frame_whole_or_not_at_all(slots, lags):
    reader = Ring((4, 1, 2), slots)
    writer = Ring((4, 1, 2), slots, os.dup(reader.fd))
    for count, lag in enumerate(lags):
        if (number := writer.write(np.full((4, 1, 2), count, np.uint16)) - lag) >= 0:
            frame = reader.read(number)
            assert frame is None if lag >= slots else (frame == number).all()


def test_only_picked_frames_are_unpacked():
    writer, unpacked, reduction = RingWriter(), set(), Reduction(Size(2, 1))
    output = Output(Region(None, 10), reduction, 3), Ring(reduction.shape, 3)
    writer.configure({"a": output}, check_picture=True)
    for index in range(100):

        def pixels(index=index):
            unpacked.add(index)
            return np.ones((1, 2, 1))

        writer.update(Frame(index, index / 100, pixels, Layout.INTENSITY))
    assert unpacked == set(range(0, 100, 10))


@pytest.mark.parametrize(("frames", "seconds", "kept"), [(4, 2, 0), (15, 2, 1), (4, math.inf, 1)])
def test_a_gap_ends_a_recording_and_a_scrap_is_not_kept(tmp_path, frames, seconds, kept):
    take = ActiveRecording(RecordOrder(tmp_path / "take.mkv", seconds, fps=10, size=Size(64, 64)))
    for index, time_s in enumerate([*np.arange(frames) / 10, 7, 7.1]):
        take.update(Frame(index, time_s, lambda: np.ones((8, 8, 4), np.uint8), Layout.ANGLES))
    assert isinstance(take.recorder.done.exception(10), CameraError) != kept
    lengths = [len(list(Clip(path).frames(polarized=True))) for path in tmp_path.glob("[!.]*")]
    assert lengths == [frames] * kept


def test_a_camera_that_waits_for_its_turn_is_looked_at_twice_a_second():
    writer, unpacked, reduction = RingWriter(), [], Reduction(Size(2, 1))
    ring = Ring(reduction.shape, 3)
    writer.configure({"a": (Output(Region(None, 8), reduction, 3), ring)}, check_picture=True)
    ring.paused = True
    for index in range(16):

        def pixels(index=index):
            unpacked.append(index)
            return np.zeros((32, 32, 1), np.uint8)

        report = writer.update(Frame(index, index / 8, pixels, Layout.INTENSITY))
    assert set(unpacked) == {0, 5, 10, 15}
    assert report.finding is Fault.BLACK


def test_a_camera_that_waits_for_its_turn_reports_every_frame_in_order():
    reduction, client, listener = Reduction(Size(8, 8)), WorkerClient(), Mock()
    ring, output = Ring(reduction.shape, 3), Output(Region(None, 10), reduction, 3)
    ring.paused = True
    client.configure(Configure(CaptureSettings(fps=10), {"a": output}), [ring])

    def picks():
        return [pick for call in listener.on_frame.mock_calls for _, pick in call.args[0].items]

    supervisor = Supervisor("a", SimulatedSource(type="simulated", fps=10), client, listener)
    try:
        eventually(lambda: len(picks()) > 8)
        assert {pick.number for pick in picks()} == {None}
        ring.paused = False
        eventually(lambda: picks()[-1].number)
    finally:
        supervisor.stop()
        supervisor.join()
    assert [pick.frame_index for pick in picks()] == list(range(len(picks())))
