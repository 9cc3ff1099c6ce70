"""How often a bundle raises an event for what it never learnt.

python -m benchmarks.strangers BUNDLE [--clips FOLDER] [--each 20]
"""

import argparse
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from polaract.labels.datasets import read_examples
from polaract.pipeline.classify import classify
from polaract.pipeline.pipeline import Pipeline
from polaract.polarization.layouts import Layout
from polaract.recognizers.loading import load
from polaract.sources.simulated.disturbances import Cause, disturbances
from polaract.sources.simulated.long_scripts import idle
from polaract.sources.simulated.scene import Scene
from tests.labels.recordings import frames_of

FIRST_SEED = 9000


def disturbed(model, cause, seed):
    """Whether one disturbance of a new, idle scene gives an event, as it crosses the window."""
    scene, episode, card = Scene(seed), next(idle(seed)), model.card
    [trouble] = (x for x in islice(disturbances(seed), len(Cause)) if x.cause is cause)
    length_s = trouble.end_s - trouble.start_s
    trouble = replace(trouble, start_s=card.window_s, end_s=card.window_s + length_s)
    pipeline, results = Pipeline(model), []
    for time_s in np.arange(0, trouble.end_s + card.window_s, 1 / card.fps).tolist():
        results += pipeline.update_frame(scene.render(episode, time_s, trouble))
    return any(result.type == "event" for result in results + pipeline.finish())


def played_in_a_loop(model, example):
    """A cut clip may be shorter than the window, and could then give no event at all."""
    frames, card = list(frames_of(example, model.card)()), model.card
    count = max(len(frames), round(1.5 * card.window_s * example.fps))
    looped = [
        replace(frames[n % len(frames)], index=n, time_s=n / example.fps) for n in range(count)
    ]
    return bool(classify("model", model, partial(iter, looped)).events)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--clips", type=Path, help="Plain video of other actions")
    parser.add_argument("--each", type=int, default=20, help="Disturbances of each cause")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    model = load(arguments.bundle)
    if arguments.clips:
        examples = read_examples(arguments.clips, Layout.INTENSITY)
        quiet = sum(not played_in_a_loop(model, example) for example in examples)
        print(f"{arguments.clips.name}: no event in {quiet} of {len(examples)} clips")
    for cause in Cause if arguments.each else []:
        seeds = range(FIRST_SEED, FIRST_SEED + arguments.each)
        quiet = sum(not disturbed(model, cause, seed) for seed in seeds)
        print(f"{cause}: no event in {quiet} of {arguments.each}")
