"""The whole service, as a user runs it: replayed cameras and one WebSocket client."""

import json
import time
from collections import Counter
from dataclasses import dataclass

import numpy as np
import psutil

from benchmarks.speed.timing import Cost
from tests.programs import eventually, replayed, serving

SPELLS = 5


@dataclass
class Load:
    cost: Cost
    cores: float
    total_mb: float  # Proportional set size, which counts shared libraries once.
    worker_mb: float  # Resident.
    skipped: int
    latencies_ms: list[float]
    predictions: Counter

    def latency_ms(self, share):
        return np.quantile(self.latencies_ms, share)


def cpu_s(processes):
    """To the nanosecond, from each process's own clock. psutil rounds to 10 ms."""
    return sum(time.clock_gettime(~process.pid << 3 | 2) for process in processes)


def replaying(model, clip, fps, count):
    """A configuration. `model` is a name, or a list with one for each camera."""
    names = [model] * count if isinstance(model, str) else model
    cameras = {f"c{n}": replayed(clip, names[n], fps=fps, layout="mosaic") for n in range(count)}
    return {"cameras": cameras}


def under_load(folder, config, seconds=20):
    cameras = config["cameras"]
    with serving(folder, config) as server:

        def reports():
            return server.http.get("/v1/cameras").json()["cameras"]

        # Many workers that start at once overload it, and it takes turns until that is over.
        eventually(lambda: all(r["frames"] > 60 for r in reports()), 300, 1)
        calm_s, deadline_s = 0, time.monotonic() + 60
        while calm_s < 3 and time.monotonic() < deadline_s:
            calm_s = (calm_s + 1) * all(r["state"] == "streaming" for r in reports())
            time.sleep(1)
        service = psutil.Process(server.process.pid)
        processes = [service, *service.children()]
        skipped, seen, costs_ms = sum(r["windows_skipped"] for r in reports()), [], []
        with server.stream() as stream:
            first_s = cpu_s(processes)
            for _ in range(SPELLS):
                before, before_s = len(seen), cpu_s(processes)
                end_s = time.monotonic() + seconds / SPELLS
                while time.monotonic() < end_s:
                    if (message := json.loads(stream.recv(60)))["type"] == "prediction":
                        seen.append((message["camera"], message["latency_ms"]))
                costs_ms.append(1000 * (cpu_s(processes) - before_s) / max(len(seen) - before, 1))
            cores = (cpu_s(processes) - first_s) / seconds
        return Load(
            Cost.of(costs_ms),
            cores,
            sum(process.memory_full_info().pss for process in processes) / 1e6,
            max(worker.memory_info().rss for worker in server.workers()) / 1e6,
            sum(r["windows_skipped"] for r in reports()) - skipped,
            [latency_ms for _, latency_ms in seen],
            Counter(dict.fromkeys(cameras, 0) | Counter(camera for camera, _ in seen)),
        )


def idle_cores(folder, seconds=20):
    with serving(folder, {}) as server:
        service = [psutil.Process(server.process.pid)]
        time.sleep(1)
        before_s = cpu_s(service)
        time.sleep(seconds)
        return (cpu_s(service) - before_s) / seconds
