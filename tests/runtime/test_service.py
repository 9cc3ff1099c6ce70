import os
import signal
import subprocess
import sys
import time
from datetime import datetime
from itertools import islice, pairwise

import h5py
import numpy as np
import psutil
import pytest

from polaract import split_angles
from tests.needs import mounted
from tests.programs import eventually, messages, replayed, serving
from tests.samples import FPS, blobs, mosaic, write_video

CLIP = np.concatenate([blobs("left", 30), blobs("right", 20, seed=1)])


@pytest.fixture
def clip(tmp_path):
    np.save(tmp_path / "clip.npy", CLIP)
    return tmp_path / "clip.npy"


def posted(server, tmp_path, planes):
    np.save(tmp_path / "posted.npy", planes)
    content = (tmp_path / "posted.npy").read_bytes()
    return server.http.post(f"/v1/models/blobs/classify?fps={FPS}", content=content).json()


def test_a_looping_file_gives_a_prediction_a_frame_equal_to_the_posted_one(tmp_path, models, clip):
    with serving(tmp_path, {"models": models, "cameras": {"a": replayed(clip.name)}}) as server:
        with server.stream() as socket:
            predictions = list(islice(messages(socket, "prediction"), 60))
        lasts = [p["window"]["last_frame"] for p in predictions]
        assert lasts == list(range(lasts[0], lasts[0] + 60))
        for prediction in predictions[::7]:
            window = prediction["window"]
            same = CLIP[np.arange(window["first_frame"], window["last_frame"] + 1) % len(CLIP)]
            expected = posted(server, tmp_path, same)["scores"]
            assert prediction["scores"] == pytest.approx(expected, abs=1e-3)
            start, end = (datetime.fromisoformat(window[key]) for key in ("start", "end"))
            assert (end - start).total_seconds() == pytest.approx(34 / FPS, abs=0.5)
        assert server.http.get("/health/ready").status_code == 200


def test_a_camera_replays_an_hdf5_file(tmp_path, models):
    with h5py.File(tmp_path / "clip.h5", "w") as file:
        file["frames"] = blobs("left", 64)
    config = {"models": models, "cameras": {"a": replayed("clip.h5")}}
    with serving(tmp_path, config) as server, server.stream() as stream:
        server.reaches("a", "streaming")
        assert next(messages(stream, "prediction"))["label"] == "left"


def test_after_a_gap_it_warms_up_and_is_exact_again(tmp_path, models):
    planes = np.concatenate([blobs("left", 50), blobs("right", 40)])
    times_ms = [50 * index + 400 * (index >= 50) for index in range(90)]
    path = write_video(tmp_path / "gap.mkv", mosaic(planes), times_ms=times_ms)
    camera = replayed(path, layout="mosaic", fps=None, loop=False)
    with serving(tmp_path, {"models": models, "cameras": {"a": camera}}) as server:
        with server.stream() as socket:
            stream = messages(socket, "prediction")
            predictions = [next(stream)]
            while predictions[-1]["window"]["last_frame"] < 89:
                predictions.append(next(stream))
        after = [p for p in predictions if p["window"]["last_frame"] >= 50]
        assert [p["window"]["first_frame"] for p in after] == list(range(50, 56))
        expected = posted(server, tmp_path, split_angles(mosaic(planes[50:85])))["scores"]
        assert after[0]["scores"] == pytest.approx(expected, abs=1e-3)
        ended = server.reaches("a", "offline")
        assert (ended["gaps"], ended["cause"]) == (1, "the clip has ended")


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_a_dead_or_hung_worker_is_replaced_and_disturbs_no_other(tmp_path, models, clip, blow):
    late = tmp_path / "late.npy"
    cameras = {"steady": replayed(clip), "victim": replayed(late)}
    with serving(tmp_path, {"models": models, "cameras": cameras}) as server:
        assert "late.npy: No such file" in server.reaches("victim", "offline")["cause"]
        assert server.http.get("/health/ready").status_code == 503
        server.reaches("steady", "streaming")
        with server.stream("?camera=steady", max_queue=None) as socket:
            late.hardlink_to(clip)
            server.reaches("victim", "streaming")
            max(server.workers(), key=psutil.Process.create_time).send_signal(blow)
            server.reaches("victim", "offline", timeout_s=5)
            server.reaches("victim", "streaming")
            count = server.camera("steady")["predictions"] - 20
            steady = list(islice(messages(socket, "prediction"), count))
        lasts = [prediction["window"]["last_frame"] for prediction in steady]
        assert {b - a for a, b in pairwise(lasts)} == {1}
        assert len(server.workers()) == 2


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("moment", ["connecting", "streaming"])
def test_no_process_or_shared_memory_is_left(tmp_path, models, clip, ending, moment):
    (tmp_path / "shm").mkdir()
    config = {"models": models, "cameras": {"a": replayed(clip)}}
    with serving(tmp_path, config, prefix=mounted("mount --bind shm /dev/shm")) as server:
        [worker] = eventually(server.workers)
        if moment == "streaming":
            server.reaches("a", "streaming")
            worker.suspend()
        family = psutil.Process(server.process.pid).children(recursive=True)
        # A terminal and systemd signal the whole group.
        (os.kill if ending is signal.SIGKILL else os.killpg)(server.process.pid, ending)
        assert server.process.wait(10) == (-9 if ending is signal.SIGKILL else 0)
        eventually(lambda: not any(p.is_running() and p.status() != "zombie" for p in family), 10)
    assert not [*(tmp_path / "shm").iterdir(), *(tmp_path / "tmp").iterdir()]


def test_rings_work_where_shared_memory_is_full(tmp_path, models, clip):
    small = mounted("mount -t tmpfs -o size=8k tmpfs /dev/shm")
    config = {"models": models, "cameras": {"a": replayed(clip)}}
    with serving(tmp_path, config, prefix=small) as server:
        assert server.reaches("a", "streaming")["predictions"] > 0


def test_an_idle_service_burns_no_time(tmp_path, models):
    with serving(tmp_path, {"models": models}) as server:
        posted(server, tmp_path, CLIP)
        process = psutil.Process(server.process.pid)
        before_s = sum(process.cpu_times()[:2])
        time.sleep(1)
        assert sum(process.cpu_times()[:2]) - before_s < 0.1


@pytest.mark.parametrize("source", ["replay", "genicam.camera", "simulated.feed"])
def test_a_worker_imports_only_what_capture_needs(source):
    modules = f"polaract.__main__, polaract.capture.worker, polaract.sources.{source}"
    program = f"import sys, {modules}; print(*sys.modules)"
    imported = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "numpy" in imported
    assert not imported & {"av", "fastapi", "onnxruntime", "pydantic", "scipy", "tifffile", "typer"}
