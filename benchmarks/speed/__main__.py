import argparse
import json
import shutil
import tempfile
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import torch

from benchmarks.speed import people, rivals
from benchmarks.speed.plot import draw
from benchmarks.speed.service import idle_cores, replaying, under_load
from benchmarks.speed.timing import table
from polaract import SHIPPED_MODELS
from polaract.config import SimulatedSource
from polaract.recognizers.bundle import read_card
from polaract.sources.simulated.feed import frames
from polaract.sources.simulated.long_scripts import idle
from polaract.sources.simulated.scene import Scene
from tests.samples import mosaic

OVERLOAD_FPS = 30


def prepare(folder, bundle, scene):
    models = folder / "models"
    shutil.copytree(bundle, models / "served")
    shutil.copytree(bundle, models / "float", ignore=shutil.ignore_patterns("step.*.onnx"))
    np.save(folder / "small.npy", [frame.pixels()[..., 0] for frame in scene])
    room, pause = Scene(0), next(idle(0))
    np.save(folder / "still.npy", [room.render(pause, n / 4.5).pixels()[..., 0] for n in range(60)])
    large = ([cv2.resize(plane, (1224, 1024)) for plane in frame.planes()] for frame in scene)
    np.save(folder / "large.npy", [mosaic(np.uint8(planes)) for planes in large])


def service(folder, fps):
    trials = {
        "1 camera": ("served", "small.npy", fps, 1),
        "8 cameras": ("served", "small.npy", fps, 8),
        "8 cameras, float32": ("float", "small.npy", fps, 8),
        "8 cameras, still": ("served", "still.npy", fps, 8),
        "8 cameras of 2448x2048": ("served", "large.npy", fps, 8),
        "48 cameras of 2448x2048": ("served", "large.npy", fps, 48),
        "64 cameras of 2448x2048": ("served", "large.npy", fps, 64),
    }
    loads = {name: under_load(folder, replaying(*trial)) for name, trial in trials.items()}
    table(
        ["The service", "CPU ms", "Cores", "All MB", "Worker MB", "Skipped", "Latency ms"],
        [
            [name, x.cost, f"{x.cores:.2f}", round(x.total_mb), round(x.worker_mb), x.skipped,
             f"{x.latency_ms(0.5):.0f}, {x.latency_ms(0.99):.0f}"]
            for name, x in loads.items()
        ],
    )  # fmt: skip
    print(f"With no camera: {idle_cores(folder):.2%} of a core\n")
    return {f"The service, {name}": load.cost for name, load in loads.items()}


def overload(folder, bundle):
    """Adds cameras until windows are skipped, and then doubles them. Each has its own model.

    They run at a higher rate, so that fewer processes do, and every other one in float32.
    """

    def load_of(count, seconds):
        for name in (names := [f"fast{n}" for n in range(count)])[::-1]:
            if not (own := folder / "models" / name).exists():
                left_out = "step.*.onnx" if int(name[-1]) % 2 else "nothing"
                shutil.copytree(bundle, own, ignore=shutil.ignore_patterns(left_out))
                card = json.loads((own / "model.json").read_text()) | {"fps": OVERLOAD_FPS}
                (own / "model.json").write_text(json.dumps(card))
        return under_load(folder, replaying(names, "small.npy", OVERLOAD_FPS, count), seconds)

    held = 4  # A stall costs a window or two. An overload costs far more.
    while load_of(held + 2, 5).skipped < 0.02 * (held + 2) * 5 * OVERLOAD_FPS:
        held += 2
    load = load_of(2 * held, 60)
    counts = sorted(load.predictions.values())
    print(
        f"It holds {held} cameras at {OVERLOAD_FPS} fps. With {2 * held}, each got {counts[0]} to "
        f"{counts[-1]} predictions in 60 s, {np.mean(counts):.0f} on average: in all "
        f"{sum(counts) / (60 * held * OVERLOAD_FPS):.0%} of what {held} get. Latency: 99% "
        f"{load.latency_ms(0.99):.0f} ms, at most {load.latency_ms(1):.0f} ms\n"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--bundle", type=Path, default=SHIPPED_MODELS / "demo")
    parser.add_argument("--actar", type=Path, nargs=2, metavar=("BUNDLE", "CLIP"))
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--overload", action="store_true")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    bundle, card = arguments.bundle, read_card(arguments.bundle)
    # Its pauses are shorter than a window, so the model never rests.
    scene = list(islice(frames(SimulatedSource(type="simulated", fps=card.fps)), 60))

    costs = rivals.predictions(bundle, [frame.reduced(card.reduction) for frame in scene])
    table(["One prediction", "CPU ms"], costs.items())
    count, limit_ms = rivals.limit(bundle)
    print(f"The step's {count / 1e6:.0f} M multiply-adds take {limit_ms:.2f} ms in float32\n")
    table(["2448x2048 to the model's input", "CPU ms"], rivals.reductions(bundle).items())
    if arguments.actar:
        table(["ActAR's stage", "CPU ms a prediction"], people.stages(*arguments.actar).items())
    with tempfile.TemporaryDirectory() as name:
        prepare(Path(name), bundle, scene)
        scripts = rivals.scripts(bundle, np.load(Path(name) / "large.npy"))
        table(["From a 2448x2048 mosaic to a prediction", "CPU ms"], scripts.items())
        costs |= service(Path(name), card.fps)
        if arguments.overload:
            overload(Path(name), bundle)
    if arguments.plot:
        draw(costs, arguments.plot)
