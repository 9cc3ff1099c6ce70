"""Teaching as the service runs it. The page's tests cover the whole loop."""

import shutil
from pathlib import Path

import numpy as np

from polaract.clips.recording import write_recording
from tests.programs import eventually, serving
from tests.samples import blobs


def test_it_teaches_on_a_named_network_outlasts_a_deleted_example_and_spares_the_demo(tmp_path):
    for label in ("left", "right"):
        (folder := tmp_path / "data/recordings" / label).mkdir(parents=True)
        for seed in range(4):
            frames = zip(np.arange(40) / 20, blobs(label, 40, seed), strict=True)
            write_recording(folder / f"{seed}.mkv", frames, 20)
    network = shutil.copytree(
        Path(__file__).parents[1] / "stored/2/models/blobs", tmp_path / "models/blobs"
    )
    cameras = {"a": {"source": {"type": "simulated", "fps": 1}, "model": "demo"}}
    with serving(tmp_path, {"cameras": cameras}) as server:

        def job():
            return server.http.get("/v1/teaching").json()["job"]

        assert server.http.post("/v1/models/demo/teach", json={}).status_code == 409
        for path in (str(network), "../models/blobs"):
            refused = server.http.post("/v1/models/mine/teach", json={"features": path})
            assert refused.status_code == 404
        last = server.http.get("/v1/recordings").json()["recordings"][-1]
        server.http.post("/v1/models/mine/teach", json={"features": "blobs"})
        eventually(lambda: job()["stage"] not in ("Starting", "Reading the examples"), 90)
        server.http.delete(f"/v1/recordings/{last['id']}")
        eventually(lambda: job()["state"] != "running", 90)
        assert (job()["state"], job()["error"]) == ("done", None)
        assert "features of blobs" in server.http.get("/v1/models/mine/report").text
        refused = server.http.post("/v1/models/other/teach", json={"features": "mine"})
        assert "mine is a taught model" in refused.json()["detail"]
