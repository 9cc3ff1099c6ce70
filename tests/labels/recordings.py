"""Made-up recordings and examples, for the tests of labelled data."""

from pathlib import Path

import numpy as np

from polaract.clips.reader import Clip
from polaract.labels.examples import Example, Recording, SpanReader
from polaract.pipeline.classify import frames_for
from tests.samples import FPS, SPEEDS, light


def example(label, start_s, end_s, file="a", kind="timed", zone=None, **fields):
    return Example(Recording(Clip(Path(file)), zone), label, start_s, end_s, kind, **fields)


def timed(spans, length_s, **fields):
    """Examples of (label, start, end), with `none` between them."""
    examples, reached_s = [], 0
    for label, start_s, end_s in [*spans, (None, length_s, None)]:
        if start_s > reached_s:
            examples.append(example("none", reached_s, start_s, kind="between", **fields))
        if label:
            examples.append(example(label, start_s, end_s, **fields))
        reached_s = end_s
    return examples


def drifting(spans, length_s, seed=0):
    """(T, 4, 24, 32) uint8 at FPS: a blob as in `samples.blobs`, which drifts during the spans."""
    rng, times_s = np.random.default_rng(seed), np.arange(round(length_s * FPS)) / FPS
    speeds = sum(SPEEDS[x] * ((times_s >= start) & (times_s < end)) for x, start, end in spans)
    y, x = np.mgrid[:24, :32]
    across = (x - np.cumsum(speeds)[:, None, None]) % 32 - 16
    blob = np.exp(-(across**2 + (y - 12) ** 2) / 18)[:, None]
    clip = 50 + blob * light(30, 0.5, 110)[:, None, None]
    return (clip + rng.normal(0, 0.3, clip.shape)).astype(np.uint8)


def frames_of(example, card):
    """Reads the example as a clip of its own."""
    return SpanReader(frames_for(card, example.clip)).frames(example)
