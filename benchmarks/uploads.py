"""What bad uploads cost, under a memory cap and beside a camera, and how long clips scale.

python -m benchmarks.uploads
"""

import tempfile
import time
from pathlib import Path

import numpy as np

from polaract import SHIPPED_MODELS
from tests.clips.faults import FAULTS
from tests.programs import serving

CAP_BYTES = 1_500_000_000


def measured(server, **content):
    """The status, the seconds, and how far the service's peak memory rose, in MB."""

    def memory_mb(key):
        return int((process / "status").read_text().split(f"{key}:")[1].split()[0]) / 1000

    process = Path(f"/proc/{server.process.pid}")
    (process / "clear_refs").write_text("5")
    before_mb, start_s = memory_mb("VmRSS"), time.monotonic()
    response = server.http.post("/v1/models/demo/classify?layout=mosaic&fps=4.5", **content)
    return (
        response.status_code,
        time.monotonic() - start_s,
        memory_mb("VmHWM") - before_mb,
        memory_mb("VmHWM"),
    )


if __name__ == "__main__":
    config = {
        "models": SHIPPED_MODELS,
        "cameras": {"a": {"source": {"type": "simulated"}, "model": "demo"}},
    }
    with (
        tempfile.TemporaryDirectory() as name,
        serving(folder := Path(name), config, prefix=["prlimit", f"--data={CAP_BYTES}"]) as server,
    ):
        server.reaches("a", "streaming")
        results = [measured(server, files={"file": make(folder)}) for make, _ in FAULTS.values()]
        statuses, seconds, rises_mb, peaks_mb = zip(*results, strict=True)
        print(f"{len(results)} bad uploads: {set(statuses)}, the slowest in {max(seconds):.2f} s")
        print(f"memory rose by at most {max(rises_mb):.0f} MB, to {max(peaks_mb):.0f} MB")
        for length in (100, 100, 1000):
            np.save(folder / "clip.npy", np.full((length, 682, 816), 9, np.uint8))
            with (folder / "clip.npy").open("rb") as file:
                status, took_s, _, peak_mb = measured(server, content=file)
            print(f"{length} frames: {status} in {took_s:.1f} s, at a peak of {peak_mb:.0f} MB")
        print({key: server.camera("a")[key] for key in ("state", "predictions", "windows_skipped")})
