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

from polaract.clips.coding import Encoder, clip_sizes
from polaract.clips.frame import Frame
from polaract.clips.reader import Clip
from polaract.clips.sampling import sample
from polaract.config import RecordingConfig, SimulatedSource
from polaract.features.motion import SIZE
from polaract.parallel import usable_cores
from polaract.polarization.layouts import Layout
from polaract.polarization.reduce import Reduced, Reduction, Size
from polaract.recognizers.loading import load
from polaract.recognizers.recognizer import Stream
from polaract.recognizers.stpnet import WINDOW_GRAPH
from polaract.session import Device, Session
from polaract.sources.simulated import tasks
from polaract.sources.simulated.feed import frames

SENSOR = Size(2448, 2048)
_USED_SHARE = 0.7
# Messages between the processes, the answer, and waking up. Half is in the service's process.
_SERVING_MS = 4.0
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
    clip_ms: float
    cameras_with_clips: int
    # Cameras with event clips and a taught model. It is set only without --model.
    stations: int | None = None


def stations_held() -> int:
    """Teaches a model from simulated gestures, and counts the cameras with clips that it allows."""
    from polaract.library.teaching import teach

    footage = tasks.recording(tasks.Work.BUSY, seed=0, length=2, size=SIZE)
    mosaics = np.stack([frame.pixels()[..., 0] for frame in footage.frames()])
    examples = [(mosaics, *action) for action in footage.actions()]
    model = teach(examples, fps=tasks.FPS, model_fps=tasks.FPS, layout="mosaic")
    return bench(model.path, "cpu").cameras_with_clips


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

    mosaic = np.random.default_rng(0).integers(97, 103, (SENSOR.height, SENSOR.width, 1), np.uint8)
    sensed, encoder = Frame(0, 0, lambda: mosaic, Layout.MOSAIC), Encoder()
    sizes = clip_sizes(RecordingConfig().size, full_size=False)

    # They take turns, so that whatever else the machine does falls on both.
    streamed_s, window_s, capture_s, clip_s = [], [], [], []
    for _ in range(rounds):
        for _ in range(max(card.frames // stride, 1) if card.streams else 1):
            streamed_s.append(_timed(lambda: predict(stream, islice(feed, stride))))
        window_s.append(_timed(afresh))
        capture_s.append(_timed(lambda: card.reduction(mosaic.copy(), Layout.MOSAIC)))
        clip_s.append(_timed(lambda: encoder.of_frame(sensed, sizes)))
    streamed_ms, window_ms, capture_ms, clip_ms = (
        1000 * median(x) for x in (streamed_s, window_s, capture_s, clip_s)
    )
    held = partial(cameras_held, streamed_ms / stride, fps=card.fps, in_python=recognizer.in_python)
    return Costs(
        device=recognizer.device,
        precision=recognizer.precision,
        capture_ms=capture_ms,
        cores=usable_cores(),
        fps=card.fps,
        cameras=held(capture_ms),
        clip_ms=clip_ms,
        cameras_with_clips=held(capture_ms + clip_ms),
        streamed_ms=streamed_ms,
        window_ms=window_ms,
        ratio=window_ms / streamed_ms,
    )


def cameras_held(model_ms: float, capture_ms: float, fps: float, in_python: bool = False) -> int:
    """How many cameras fit in the cores' time, under the service's GIL, and in memory."""
    if max(model_ms, capture_ms) * fps > 1000:
        return 0
    budget_ms = _USED_SHARE * 1000 / fps
    by_time = usable_cores() * budget_ms / (model_ms + capture_ms + _SERVING_MS)
    by_python = budget_ms / (_SERVING_MS / 2 + model_ms * in_python)
    memory_mb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e6
    return int(min(by_time, by_python, _USED_SHARE * memory_mb / _CAMERA_MB))


def _timed(work: Callable[[], object]) -> float:
    start_s = time.perf_counter()
    work()
    return time.perf_counter() - start_s
