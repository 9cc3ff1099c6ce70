"""A real disk that fills up: a small one in memory, which only the service sees."""

import io
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from polaract.clips.reader import Clip
from polaract.files import RESERVE_BYTES
from tests.needs import mounted
from tests.programs import BIN, eventually, replayed, serving
from tests.samples import blobs


def own_disk(size_mb):
    return mounted(f"mkdir data && mount -t tmpfs -o size={size_mb}m tmpfs data")


@contextmanager
def filled(disk, leaving_bytes=0):
    with (filler := disk / "filler").open("wb", buffering=0) as file:
        file.write(bytes(shutil.disk_usage(disk).free - leaving_bytes))  # As much as still fits.
    try:
        yield
    finally:
        filler.unlink()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("disk")
    np.save(folder / "a.npy", blobs("left", 32))
    config = {"cameras": {"a": replayed("a.npy", None)}}
    with serving(folder, config, prefix=own_disk(560)) as server:
        server.reaches("a", "streaming")
        server.data = Path(f"/proc/{server.process.pid}/cwd/data")
        yield server


def upload(server, frames=40):
    np.save(file := io.BytesIO(), np.resize(blobs("left"), (frames, 4, 24, 32)))
    return server.http.post("/v1/recordings?fps=20", content=file.getvalue())


def test_a_take_keeps_its_frames_and_marks_when_the_disk_is_full_for_a_while(server):
    id = server.http.post("/v1/cameras/a/takes", json={"fps": 4}).json()["id"]
    for label in ("wave", None, "push"):
        time.sleep(1)
        assert server.http.post(f"/v1/takes/{id}/marks", json={"label": label}).is_success
    time.sleep(1.5)
    with filled(server.data):
        time.sleep(4)
    eventually(lambda: server.http.get(f"/v1/recordings/{id}").is_success)
    take = server.http.get(f"/v1/recordings/{id}").json()
    assert [mark["label"] for mark in take["marks"]] == ["wave", "push"]
    assert take["seconds"] > 3.5 and "ended by itself" in take["warning"]
    frames = list(Clip(server.data / "recordings" / take["path"]).frames(polarized=True))
    assert frames[-1].time_s == pytest.approx(take["seconds"])


def test_a_full_disk_allows_a_delete_and_its_undoing(server):
    url = f"/v1/recordings/{upload(server).json()['id']}"
    marks = [{"label": "wave", "start_s": 0.2, "end_s": 1}]
    server.http.patch(url, json={"marks": marks})
    with filled(server.data):
        assert server.http.delete(url).status_code == 204
        assert server.http.get(url).status_code == 404
        assert server.http.post(f"{url}/restore").json()["marks"] == marks


def test_an_upload_takes_just_the_room_that_it_needs_from_the_trash(server):
    older, newer = (f"/v1/recordings/{upload(server, 3000).json()['id']}" for _ in range(2))
    server.http.delete(older), server.http.delete(newer)
    with filled(server.data, RESERVE_BYTES + 1_000_000):
        assert upload(server, 9000).status_code == 507
        assert upload(server, 2000).status_code == 201
        assert shutil.disk_usage(server.data).free >= RESERVE_BYTES
    assert [server.http.post(f"{x}/restore").status_code for x in (older, newer)] == [404, 200]


def test_teaching_stops_short_of_the_reserve_and_gives_its_room_back(tmp_path):
    for label in ("left", "right"):
        (tmp_path / "clips" / label).mkdir(parents=True)
        np.savez(tmp_path / f"clips/{label}/0.npz", x=blobs(label, 900), fps=12.5)
    script = f"{BIN}/polaract teach --data clips --out m; df --output=avail -B1 data | tail -1"
    result = subprocess.run(
        [*own_disk(590), "sh", "-c", script],
        cwd=tmp_path,
        env=os.environ | {"POLARACT_CACHE": "data"},
        capture_output=True,
        text=True,
    )
    assert "the cache in data can't grow, as the disk is too full" in result.stderr
    assert int(result.stdout) > 585 * 2**20


@pytest.mark.parametrize("most_bytes", [30_000, 47_111, 100_000])
def test_a_write_error_at_any_byte_leaves_a_file_that_opens(tmp_path, most_bytes):
    script = f"""if True:
        import pathlib, resource, signal, numpy as np
        from polaract.clips.recording import write_recording
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, ({most_bytes}, {most_bytes}))
        speckles = np.random.default_rng(0).integers(2, size=(9999, 4, 8, 8), dtype=np.uint8)
        frames = ((n / 20, 99 * each + n % 9) for n, each in enumerate(speckles))
        write_recording(pathlib.Path("a.mkv"), frames, 20)"""
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert b"File too large" in result.stderr
    kept = tmp_path / ".a.mkv.part"
    assert kept.stat().st_size > 0.8 * most_bytes
    lows = [frame.planes().min() for frame in Clip(kept).frames(polarized=True)]
    assert lows == [n % 9 for n in range(len(lows))] and len(lows) > 50
