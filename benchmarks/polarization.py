"""What polarization adds, on the simulated tasks in which only it tells.

    python -m benchmarks.polarization FOLDER [teach] [stpnet] [teach-intensity] [stpnet-intensity]

Every clip is a mosaic of a room of its own. The test clips come as twins of equal intensity.
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.teaching_clips import draw
from polaract.evaluation.scoring import evaluate
from polaract.labels.datasets import read_examples
from polaract.polarization.reduce import Size
from polaract.sources.simulated import tasks, twins
from polaract.training.teaching.teacher import TeachOptions, teach
from polaract_exporter.recipe import load_recipe
from polaract_exporter.simulate import Simulation
from polaract_exporter.training import Data, train

SIZE, CLIPS, TEST_PAIRS, SEEDS = Size(204, 170), 80, 40, 3
SHORT_TRAINING = ["frames=16", "fps=6.25", "epochs=16"]


def data(folder, task):
    if not (training := folder / task).exists():
        Simulation(training, 1, SIZE, task=task).write(CLIPS)
    if not (test := folder / f"{task}-twins").exists():
        for label, seed in product(twins.LABELS[task], range(1000, 1000 + TEST_PAIRS)):
            frames = twins.twin(task, label, seed, SIZE)
            Simulation(test).save(f"{label}/{seed}.mkv", frames, tasks.FPS)
    return training, read_examples(test)


def learn(method, training, seed, out):
    plain = method.endswith("intensity")
    if method.startswith("teach"):
        ten = draw(read_examples(training), 10, np.random.default_rng(seed))
        teach(ten, out, TeachOptions(polarization=not plain, start_over=True))
    else:
        settings = [*SHORT_TRAINING, f"seed={seed}", *["inputs=intensity"] * plain]
        train(load_recipe("stpnet", settings), Data(training), out)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for method, task in product(sys.argv[2:], ("materials", "film", "pane")):
        training, test = data(folder, task)
        for seed in range(1 if method.endswith("intensity") else SEEDS):
            learn(method, training, seed, out := folder / "models" / f"{task}-{method}-{seed}")
            top1 = evaluate(out, test).summary()["top1"]
            print(f"{task}, {method}, seed {seed}: {top1:.3f} of {len(test)} clips", flush=True)
