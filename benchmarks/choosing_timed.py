"""Each kind of model on the same few timed recordings, tested on the same unseen people or day.

    python -m benchmarks.choosing_timed RECORDINGS SUBJECTS COUNT KIND...

SUBJECTS are the test's, with commas between. COUNT is how many of the other recordings are learnt.
`features` is a taught model on the features of the `stpnet` before it.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.choosing import Drawn
from benchmarks.teaching_clips import training_and_test
from polaract.evaluation.event_measures import event_measures
from polaract.evaluation.scoring import play
from polaract.labels.datasets import read_examples
from polaract.polarization.layouts import Layout
from polaract.recognizers.loading import load
from polaract.training.teaching.teacher import TeachOptions, teach
from polaract_exporter.recipe import load_recipe
from polaract_exporter.training import train

SETTINGS = {"stpnet": ["size=96x72"], "actar": []}  # The size is a taught model's.


def first(examples, count):
    """Those of so many recordings, drawn at random. A larger draw holds a smaller one."""
    clips = sorted({example.clip for example in examples}, key=lambda clip: clip.path)
    drawn = {clips[n] for n in np.random.default_rng(0).permutation(len(clips))[:count]}
    return [example for example in examples if example.clip in drawn]


def learn(kind, training, bundle):
    if kind in SETTINGS:
        train(load_recipe(kind, SETTINGS[kind]), Drawn(bundle, drawn=tuple(training)), bundle)
    else:
        network = bundle.with_name("stpnet") if kind == "features" else None
        teach(training, bundle, TeachOptions(), network=network)


if __name__ == "__main__":
    folder, subjects, count, *kinds = sys.argv[1:]
    examples = read_examples(Path(folder), Layout.INTENSITY)
    others, test = training_and_test(examples, subjects.replace(",", " "))
    with tempfile.TemporaryDirectory() as models:
        for kind in kinds:
            start_s = time.monotonic()
            learn(kind, first(others, int(count)), bundle := Path(models) / kind)
            minutes = (time.monotonic() - start_s) / 60
            found = event_measures([(x.timeline.truth, x.events) for x in play(load(bundle), test)])
            f1, right = found["overlaps"]["0.5"]["f1"], found["time_right"]
            print(f"{kind}: F1 {f1:.2f}, time right {right:.2f}, in {minutes:.1f} min", flush=True)
