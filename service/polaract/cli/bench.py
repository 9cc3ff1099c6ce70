"""What one prediction costs: streamed, and from the whole window. And so, how many cameras fit."""

import os
import time
from collections.abc import Callable, Iterable
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import cv2
import numpy as np
from pydantic import BaseModel

from polaract.clips.reader import Clip
from polaract.clips.sampling import sample
from polaract.config import SimulatedSource
from polaract.parallel import usable_cores
from polaract.polarization.layouts import Layout
from polaract.polarization.reduce import Reduced, Reduction, Size
from polaract.recognizers.loading import load
from polaract.recognizers.recognizer import Stream
from polaract.recognizers.stpnet import WINDOW_GRAPH
from polaract.session import Device, Session
from polaract.sources.simulated.feed import frames

SENSOR = Size(2448, 2048)
_USED_SHARE = 0.7
_SERVING_MS = 4.0  # Messages between the processes, the answer, and caches that have gone cold.
_CAMERA_MB = 120  # A worker, and its driver's buffers.


class Costs(BaseModel):
    """Medians of the time on one thread."""

    device: str
    precision: str
    streamed_ms: float
    window_ms: float
    ratio: float
    capture_ms: float
    cores: int
    fps: float
    cameras: int


def bench(bundle: Path, device: Device, clip: Clip | None = None, rounds: int = 15) -> Costs:
    """On the simulated scene, or on a clip. ActAR's cost depends on the people in it."""
    cv2.setNumThreads(1)
    recognizer = load(bundle, device)
    card, stream = recognizer.card, recognizer.stream()
    scene = frames(SimulatedSource(type="simulated", fps=min(card.fps, 100)))
    source = sample(clip.frames(polarized=card.polarized), card.fps) if clip else scene
    feed = cycle([frame.reduced(card.reduction) for frame in islice(source, 3 * card.frames)])
    window = list(islice(feed, card.frames))

    def predict(stream: Stream, frames: Iterable[Reduced]) -> None:
        for frame in frames:
            stream.update(frame)
        stream.predict()

    afresh: Callable[[], object] = lambda: predict(recognizer.stream(), window)  # noqa: E731
    if (bundle / WINDOW_GRAPH).exists():
        full_size = [frame.reduced(Reduction(card.size)) for frame in islice(scene, card.frames)]
        stacked = np.stack(full_size, axis=1, dtype=np.float32)[None]
        afresh = partial(Session(bundle / WINDOW_GRAPH, device).run, stacked)
    predict(stream, window)
    stride = recognizer.stride if card.streams else 1

    mosaic = np.full((SENSOR.height, SENSOR.width, 1), 99, np.uint8)

    # They take turns, so that whatever else the machine does falls on both.
    streamed_s, window_s, capture_s = [], [], []
    for _ in range(rounds):
        for _ in range(max(card.frames // stride, 1) if card.streams else 1):
            streamed_s.append(_timed(lambda: predict(stream, islice(feed, stride))))
        window_s.append(_timed(afresh))
        capture_s.append(_timed(lambda: card.reduction(mosaic.copy(), Layout.MOSAIC)))
    streamed_ms, window_ms, capture_ms = (
        1000 * median(x) for x in (streamed_s, window_s, capture_s)
    )
    return Costs(
        device=recognizer.device,
        precision=recognizer.precision,
        capture_ms=capture_ms,
        cores=usable_cores(),
        fps=card.fps,
        cameras=cameras_held(streamed_ms / stride, capture_ms, card.fps),
        streamed_ms=streamed_ms,
        window_ms=window_ms,
        ratio=window_ms / streamed_ms,
    )


def cameras_held(model_ms: float, capture_ms: float, fps: float) -> int:
    """From a frame's costs. One camera's model runs on one thread."""
    if model_ms * fps > 1000:
        return 0
    by_time = _USED_SHARE * usable_cores() * 1000 / fps / (model_ms + capture_ms + _SERVING_MS)
    memory_mb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e6
    return int(min(by_time, _USED_SHARE * memory_mb / _CAMERA_MB))


def _timed(work: Callable[[], object]) -> float:
    start_s = time.perf_counter()
    work()
    return time.perf_counter() - start_s
