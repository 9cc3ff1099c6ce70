"""Each kind of model on the same few clips of each action, tested on the same unseen people.

    python -m benchmarks.choosing ACTIONS SET COUNT [KIND]...

ACTIONS holds kth and ut_interaction, each with a manifest. COUNT is how many clips of each action.
"""

import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.teaching_clips import FOLDS, draw, training_and_test
from polaract.evaluation.scoring import evaluate
from polaract.labels.datasets import read_examples
from polaract.polarization.layouts import Layout
from polaract.training.teaching.teacher import TeachOptions, teach
from polaract_exporter.recipe import load_recipe
from polaract_exporter.training import Data, train

DRAWS = 2
SETTINGS = {"taught": [], "stpnet": ["fps=12.5", "size=96x72"], "actar": []}


@dataclass(frozen=True)
class Drawn(Data):
    drawn: tuple = ()

    def examples(self, cell=None):
        return list(self.drawn)


def clips_right(kind, folder, training, test, seed):
    with tempfile.TemporaryDirectory() as name:
        bundle = Path(name) / "model"
        if kind == "taught":
            teach(training, bundle, TeachOptions(mirror=True))
        else:
            recipe = load_recipe(kind, [*SETTINGS[kind], "mirror=true", f"seed={seed}"])
            train(recipe, Drawn(folder, drawn=tuple(training)), bundle)
        return sum(
            x["truth"] == x["label"] for x in evaluate(bundle, test).details()["predictions"]
        )


if __name__ == "__main__":
    folder, count = Path(sys.argv[1]) / sys.argv[2], int(sys.argv[3])
    examples = read_examples(folder, Layout.INTENSITY)
    others, test = training_and_test(examples, FOLDS[folder.name][-1])
    for kind in sys.argv[4:] or SETTINGS:
        right = [
            clips_right(kind, folder, draw(others, count, np.random.default_rng(seed)), test, seed)
            for seed in range(DRAWS)
        ]
        print(f"{folder.name}, {count} of each, {kind}: {right} of {len(test)}", flush=True)
