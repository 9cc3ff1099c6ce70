"""Four cameras, with uploads, stalled clients and killed workers. Do memory or descriptors grow?

python -m benchmarks.soak [MINUTES]
"""

import json
import random
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import count, islice
from pathlib import Path
from statistics import median

import numpy as np
import psutil

from polaract import SHIPPED_MODELS
from polaract.config import SimulatedSource
from polaract.sources.simulated.feed import frames
from tests.programs import eventually, replayed, serving

ROUND_S, WARM_UP_SHARE = 30, 0.2
CLASSIFY = "/v1/models/demo/classify?fps=4.5"


def disturb(server, clip, stalled, turn):
    assert server.http.post(CLASSIFY, files={"file": clip}).status_code == 200
    for bad in (clip[:-99], b"no clip" * 999):
        assert server.http.post(CLASSIFY, files={"file": bad}).is_client_error
    assert server.http.get("/v1/cameras/c0/snapshot?view=aop").status_code == 200
    server.http.get("/metrics")
    if turn % 4 == 0:  # They are left stalled for two minutes.
        stalled.close()
        for _ in range(3):
            stalled.enter_context(server.stream(max_queue=1, close_timeout=0, ping_interval=None))
    random.choice(server.workers()).kill()


def footprint(server):
    """The service's and its workers' memory in MB, and descriptors, without clients' sockets."""
    service = psutil.Process(server.process.pid)
    processes = [service, *server.workers()]
    clients = sum(connection.status != "LISTEN" for connection in service.net_connections("tcp"))
    memory_mb = sum(process.memory_info().rss for process in processes) / 1e6
    return memory_mb, sum(process.num_fds() for process in processes) - clients


def soak(folder, minutes):
    scene = frames(SimulatedSource(type="simulated", fps=4.5))
    np.save(folder / "scene.npy", planes := [frame.planes() for frame in islice(scene, 150)])
    np.save(folder / "clip.npy", planes[:40])
    cameras = {f"c{n}": replayed("scene.npy", "demo", fps=4.5) for n in range(4)}
    clip, samples = (folder / "clip.npy").read_bytes(), []
    with (
        serving(folder, {"models": SHIPPED_MODELS, "cameras": cameras}) as server,
        ExitStack() as stalled,
    ):
        start_s = time.monotonic()
        for turn in count():
            eventually(lambda: server.http.get("/health/ready").is_success, 60)
            samples.append(footprint(server))
            print(
                f"{turn * ROUND_S:5} s {samples[-1][0]:7.1f} MB {samples[-1][1]} descriptors",
                flush=True,
            )
            if turn * ROUND_S >= minutes * 60:
                break
            disturb(server, clip, stalled, turn)
            time.sleep(max(start_s + (turn + 1) * ROUND_S - time.monotonic(), 1))
        reports = server.http.get("/v1/cameras").json()["cameras"]
    keys = "predictions", "windows_skipped", "restarts"
    print(json.dumps({key: sum(report[key] for report in reports) for key in keys}))
    return samples[round(WARM_UP_SHARE * len(samples)) :]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        samples = soak(Path(name), float(sys.argv[1]) if sys.argv[1:] else 30)
    early, late = (
        [median(x) for x in zip(*part, strict=True)] for part in (samples[:5], samples[-5:])
    )
    print(f"growth: memory {late[0] / early[0] - 1:+.1%}, descriptors {late[1] - early[1]:+.0f}")
    sys.exit(late[0] > 1.05 * early[0] or late[1] > early[1])
