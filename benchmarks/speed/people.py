"""Where a live ActAR prediction's time goes.

python -m benchmarks.speed.people CLIP BUNDLE...
"""

import sys
import time
from collections import Counter
from itertools import cycle, islice
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np

from benchmarks.speed.timing import Cost
from polaract.clips.reader import Clip
from polaract.clips.sampling import sample
from polaract.recognizers.actar import evidence
from polaract.recognizers.loading import load

STAGES = "Detection", "Flow", "Poses", "Motion descriptors", "Classifier", "All"


def rounds(bundle, clip, still=False):
    """Yields each stage's CPU time for one prediction after another, once a window is full.

    The clip plays forwards and backwards, so that it has no cut. `still` holds its middle frame,
    under a camera's noise.
    """
    model, spent_s = load(bundle, "cpu"), Counter()

    def timed(stage, work):
        def run(*arguments):
            start_s = time.process_time()
            result = work(*arguments)
            spent_s[stage] += time.process_time() - start_s
            return result

        return run

    pose_models, card = model.pose_models, model.card
    pose_models.detect = timed("Detection", pose_models.detect)
    pose_models.flow = timed("Flow", pose_models.flow)
    pose_models.pose = timed("Poses", pose_models.pose)
    model._classifier.run = timed("Classifier", model._classifier.run)
    motion = property(timed("Motion descriptors", evidence.Evidence.motion.fget))
    picked = islice(sample(Clip(clip).frames(polarized=False), card.fps), 200)
    frames = [frame.reduced(card.reduction) for frame in picked]
    if still:
        held = frames[len(frames) // 2]
        noise = np.random.default_rng(0).normal(0, 500, (7, *held.shape))
        frames = list((held + noise).clip(1, 65535).astype(np.uint16) * (held > 0))
    feed, stream = cycle(frames + frames[-2:0:-1]), model.stream()
    for frame in islice(feed, card.frames * (2 if still else 1)):
        stream.update(frame)
    stream.predict()
    while True:
        spent_s.clear()
        with patch.object(evidence.Evidence, "motion", motion):
            for frame in islice(feed, model.stride):
                timed("All", stream.update)(frame)
            timed("All", stream.predict)()
        yield [1000 * spent_s[name] for name in STAGES]


def stages(bundle, clip, predictions=12):
    """Each sample is the mean of four predictions, since only some of them hold a detection."""
    spent_ms = np.reshape(list(islice(rounds(bundle, clip), predictions)), (-1, 4, len(STAGES)))
    return dict(zip(STAGES, map(Cost.of, spent_ms.mean(1).T), strict=True))


if __name__ == "__main__":
    cv2.setNumThreads(1)
    clip, *bundles = map(Path, sys.argv[1:])
    print("| Mean CPU ms |", " | ".join(bundle.name for bundle in bundles), "|")
    print("| --- " * (len(bundles) + 1) + "|")
    for still, predictions in (False, 16), (True, 2):
        turns = zip(*(rounds(bundle, clip, still) for bundle in bundles), strict=True)
        means = dict(zip(STAGES, np.mean(list(islice(turns, predictions)), 0).T, strict=True))
        for name, row in ({"All, in a still scene": means["All"]} if still else means).items():
            print(f"| {name} |", " | ".join(f"{ms:.0f}" for ms in row), "|", flush=True)
