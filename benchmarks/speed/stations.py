"""Stations as the README sets them up: a taught model, event clips and a procedure, always busy.

python -m benchmarks.speed.stations [WORD...]

Only the rows with all of the words are timed.
"""

import tests  # noqa: F401  Enters a network namespace, which must come before any thread.

# isort: split
import sys
import tempfile
import time
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import cycle
from pathlib import Path

import av
import cv2
import numpy as np

from benchmarks import footage
from benchmarks.speed.service import under_load
from benchmarks.speed.timing import costs, table
from polaract.sources.simulated.tasks import FPS
from tests.gige.rig import Camera, build_producer
from tests.programs import free_port
from tests.sources.rtsp_server import RtspServer


def demosaicing_cores():
    """Two Bayer conversions give all four angles at full size, as polanalyser does it."""
    mosaics = cycle(np.load(footage.mosaics())[:100])

    def demosaic():
        mosaic = next(mosaics)
        return [cv2.cvtColor(mosaic, x) for x in (cv2.COLOR_BayerBG2BGR, cv2.COLOR_BayerGR2BGR)]

    return costs({"": demosaic})[""].median * FPS / 1000


def decoding_cores(paced=False):
    """Between a live stream's frames the core sleeps, and so is slower."""
    with av.open(footage.video(1080)) as container:
        container.streams.video[0].thread_count, start_s = 1, time.process_time()
        for _ in container.decode(video=0):
            time.sleep(paced / 25)
    return (time.process_time() - start_s) / footage.LAP_S


def replayed(folder):
    path = footage.mosaics()
    return nullcontext({"type": "file", "path": path, "fps": FPS, "layout": "mosaic"})


@contextmanager
def over_gige(folder):
    mosaics = np.load(footage.mosaics(), mmap_mode="r")
    with Camera([each.tobytes() for each in mosaics], *mosaics.shape[:0:-1], fps=FPS):
        yield {"type": "genicam", "producer": build_producer(folder), "layout": "mosaic"}


@contextmanager
def over_rtsp(folder):
    with RtspServer(footage.long_video(1080, 4), free_port()) as server:
        yield {"type": "stream", "url": server.url, "layout": "intensity"}


def row(source_in, rival, count=1, clips=True):
    model = footage.taught(*["polarization=false"] * (rival is decoding_cores))
    with tempfile.TemporaryDirectory() as name, source_in(folder := Path(name)) as source:
        (folder / "models").mkdir()
        (folder / "models" / "mine").symlink_to(model)
        camera = {"source": source, "model": "mine", "procedure": "job"}
        config = {
            "cameras": {f"c{n}": camera for n in range(count)},
            "procedures": {"job": {"steps": footage.steps()}},
            "events": {"clips": {"keep": clips}},
        }
        load, least = under_load(folder, config, 2 * footage.LAP_S), rival()
        kept_mb = sum(x.stat().st_size for x in folder.glob("data/**/*.mkv")) / 1e6 / count
    cores = load.cores / count
    figures = f"{cores:.3f}", f"{least:.3f}", f"{cores / least:.2f}", load.skipped
    return *figures, f"{load.latency_ms(0.99):.0f}", round(load.total_mb), round(kept_mb)


ROWS = {
    "Replayed mosaics, no clips": partial(row, replayed, demosaicing_cores, clips=False),
    **{
        f"Replayed mosaics, {count} of them": partial(row, replayed, demosaicing_cores, count)
        for count in (1, 12, 14, 16, 24)
    },
    "Mosaics over GigE": partial(row, over_gige, demosaicing_cores),
    "1080p over RTSP": partial(row, over_rtsp, decoding_cores),
}


def main(words=()):
    cv2.setNumThreads(1)
    header = "Station", "Cores each", "Rival", "Ratio", "Skipped", "Latency ms", "MB", "Clips, MB"
    table(header, ([name, *run()] for name, run in ROWS.items() if all(x in name for x in words)))
    if not words:
        print(f"Decoding alone, at the camera's pace: {decoding_cores(paced=True):.3f} cores\n")


if __name__ == "__main__":
    main(sys.argv[1:])
