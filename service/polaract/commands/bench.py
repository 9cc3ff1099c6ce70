"""What one prediction costs: streamed, and from the whole window."""

import time
from collections.abc import Callable, Iterable
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import numpy as np
from pydantic import BaseModel

from polaract.clips.reader import Clip
from polaract.clips.sampling import sample
from polaract.config import SimulatedSource
from polaract.polarization.reduce import Reduced
from polaract.recognizers.loading import load
from polaract.recognizers.recognizer import Stream
from polaract.recognizers.session import Device, Session
from polaract.recognizers.stpnet import WINDOW_GRAPH
from polaract.sources.simulated.feed import frames


class Costs(BaseModel):
    """Medians of the time on one thread."""

    device: str
    streamed_ms: float
    window_ms: float
    ratio: float


def bench(bundle: Path, device: Device, clip: Clip | None = None, rounds: int = 15) -> Costs:
    """On the simulated scene, or on a clip. ActAR's cost depends on the people in it."""
    recognizer = load(bundle, device)
    card, stream = recognizer.card, recognizer.stream()
    scene = frames(SimulatedSource(type="simulated", fps=min(card.fps, 100)))
    source = sample(clip.frames(polarized=card.polarized), card.fps) if clip else scene
    feed = cycle([frame.reduced(card.reduction) for frame in islice(source, 3 * card.frames)])
    window = list(islice(feed, card.frames))

    def predict(stream: Stream, frames: Iterable[Reduced]) -> None:
        for frame in frames:
            stream.update(frame)
        stream.verdict()

    afresh: Callable[[], object] = lambda: predict(recognizer.stream(), window)  # noqa: E731
    if (bundle / WINDOW_GRAPH).exists():
        stacked = np.stack(window, axis=1, dtype=np.float32)[None]
        afresh = partial(Session(bundle / WINDOW_GRAPH, device).run, stacked)
    predict(stream, window)
    hop = recognizer.hop if card.streams else 1

    # They take turns, so that whatever else the machine does falls on both.
    streamed_s, window_s = [], []
    for _ in range(rounds):
        for _ in range(max(card.frames // hop, 1) if card.streams else 1):
            streamed_s.append(_timed(lambda: predict(stream, islice(feed, hop))))
        window_s.append(_timed(afresh))
    streamed_ms, window_ms = 1000 * median(streamed_s), 1000 * median(window_s)
    return Costs(
        device=recognizer.device,
        streamed_ms=streamed_ms,
        window_ms=window_ms,
        ratio=window_ms / streamed_ms,
    )


def _timed(work: Callable[[], object]) -> float:
    start_s = time.perf_counter()
    work()
    return time.perf_counter() - start_s
