"""How long 600 spans in an hour of video take to load, against one decode, and in what memory.

    python -m benchmarks.time_labels

Loading is all that comes before the first step of training: reading the labels, the split, the
frame cache and each example's windows. The picture is small, so that decoding hides little.
"""

import os
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import av
import numpy as np

from polaract.clips.reader import Clip
from polaract.labels.datasets import read_examples
from polaract.labels.splits import split
from polaract_exporter.recipe import load_recipe
from polaract_exporter.stpnet.dataset import WindowDataset
from polaract_exporter.stpnet.frame_cache import frame_clips

FPS, WIDTH, HEIGHT = 25, 160, 120


def write(folder, minutes):
    """Ten seconds are encoded once, and their packets repeated."""
    texture = np.random.default_rng(0).integers(0, 255, (HEIGHT // 8, WIDTH // 8), np.uint8)
    picture = np.kron(texture, np.ones((8, 8), np.uint8))
    with av.open(folder / "long.mp4", "w") as container:
        stream = container.add_stream("libx264", rate=FPS, options={"bf": "0"})
        stream.codec_context.width, stream.codec_context.height = WIDTH, HEIGHT
        frames = (av.VideoFrame.from_ndarray(np.roll(picture, n, 1), "gray") for n in range(250))
        packets = [packet for frame in (*frames, None) for packet in stream.encode(frame)]
        for number in range(60 * FPS * minutes):
            packet = av.Packet(bytes(source := packets[number % len(packets)]))
            packet.stream, packet.time_base = stream, source.time_base
            packet.pts, packet.dts, packet.is_keyframe = number, number, source.is_keyframe
            container.mux(packet)
    rows = [f"long.mp4,{'abc'[n % 3]},{6 * n + 2},{6 * n + 4}" for n in range(10 * minutes)]
    (folder / "manifest.csv").write_text("\n".join(["path,label,start,end", *rows]))


def decode(folder):
    for frame in Clip(folder / "long.mp4").frames(polarized=False):
        frame.pixels()


def load(folder):
    os.environ["POLARACT_CACHE"] = str(folder / "cache")
    recipe = load_recipe("stpnet", ["inputs=intensity", "size=64x48", "fps=4.5"])
    examples = read_examples(folder)
    parts = split(examples, [], 0.2, 0, recipe.frames / recipe.fps)
    clips = frame_clips(parts.training + parts.validation, recipe, folder)
    for part in (parts.training, parts.validation):
        WindowDataset(part, parts.labels, clips, recipe)


def measured(work, folder):
    """CPU seconds, and the process's peak memory in MB."""
    start_s = time.process_time()
    work(folder)
    [peak_kb] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return time.process_time() - start_s, int(peak_kb) / 1024


if __name__ == "__main__":
    for minutes in (6, 60):
        with tempfile.TemporaryDirectory() as name:
            write(Path(name), minutes)
            for work in (decode, load):
                with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                    seconds, peak_mb = fresh.submit(measured, work, Path(name)).result()
                print(f"{minutes} min, {work.__name__}: {seconds:.1f} s, peak {peak_mb:.0f} MB")
