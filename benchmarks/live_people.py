"""An ActAR camera of 640x480 beside an STP-Net camera, and a live prediction's cost.

python -m benchmarks.live_people BUNDLE CLIP
"""

import json
import shutil
import sys
import tempfile
import time
from itertools import takewhile
from pathlib import Path

import cv2
import numpy as np
import psutil

from polaract import SHIPPED_MODELS
from polaract.cli.bench import bench
from polaract.clips.reader import Clip
from tests.programs import messages, replayed, serving

SECONDS = 60


def watch(folder):
    cameras = {"people": replayed("clip.npy", "people", fps=30)}
    cameras["table"] = {"source": {"type": "simulated"}, "model": "demo"}
    with serving(folder, {"cameras": cameras}) as server:
        server.reaches("table", "streaming")
        processes = [psutil.Process(server.process.pid), *server.workers()]
        before_s, end_s = sum(sum(p.cpu_times()[:2]) for p in processes), time.monotonic() + SECONDS
        with server.stream("?camera=people") as stream:
            seen = list(
                takewhile(lambda _: time.monotonic() < end_s, messages(stream, "prediction"))
            )
        cores = (sum(sum(p.cpu_times()[:2]) for p in processes) - before_s) / SECONDS
        memory_mb = sum(process.memory_info().rss for process in processes) / 1e6
        latency_ms = np.median([prediction["latency_ms"] for prediction in seen])
        print(f"{len(seen)} predictions in {SECONDS} s, after {latency_ms:.0f} ms")
        print(f"{cores:.2f} cores, {memory_mb:.0f} MB")
        for id in cameras:
            print(
                id, {k: server.camera(id)[k] for k in ("windows_skipped", "frames_overrun", "gaps")}
            )


if __name__ == "__main__":
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        bundle = shutil.copytree(sys.argv[1], folder / "models/people")
        shutil.copytree(SHIPPED_MODELS / "demo", folder / "models/demo")
        frames = Clip(Path(sys.argv[2])).frames(polarized=False)
        np.save(folder / "clip.npy", [cv2.resize(f.planes()[0], (640, 480)) for f in frames])
        watch(folder)

        clip = Clip(folder / "clip.npy", fps=30)
        costs = bench(bundle, "cpu", clip, rounds=3)
        print(f"live {costs.streamed_ms:.0f} ms, afresh {costs.window_ms:.0f} ms")
        card = json.loads((bundle / "model.json").read_text())
        card["method"] |= {"detect_every": 1, "refresh_every": None}
        (bundle / "model.json").write_text(json.dumps(card))
        print(f"afresh, detecting on every frame: {bench(bundle, 'cpu', clip, 1).window_ms:.0f} ms")
