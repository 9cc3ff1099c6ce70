"""What one prediction costs: streamed, and from the whole window."""

import time
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import numpy as np
from pydantic import BaseModel

from polaract.config import SimulatedSource
from polaract.polarization.reduce import reduce
from polaract.recognizers.loading import load
from polaract.recognizers.session import Device, Session
from polaract.recognizers.stpnet import WINDOW_GRAPH
from polaract.sources.simulated.feed import frames


class Costs(BaseModel):
    """Medians of the time on one thread."""

    device: str
    streamed_ms: float
    window_ms: float
    ratio: float


def bench(bundle: Path, device: Device, rounds: int = 9) -> Costs:
    recognizer = load(bundle, device)
    card, stream = recognizer.card, recognizer.stream()
    scene = frames(SimulatedSource(type="simulated", fps=min(card.fps, 100)))
    reduced = [reduce(frame.planes(), card.size) for frame in islice(scene, card.frames)]
    for frame in reduced:
        stream.update(frame)
    whole, feed = Session(bundle / WINDOW_GRAPH, device), cycle(reduced)
    window = np.stack(reduced, axis=1, dtype=np.float32)[None]

    def step() -> None:
        stream.update(next(feed))
        stream.verdict()

    # They take turns, so that whatever else the machine does falls on both.
    streamed_s, window_s = [], []
    for _ in range(rounds):
        streamed_s += [_timed(step) for _ in range(30 if card.streams else 1)]
        window_s.append(_timed(lambda: whole.run(window)))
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
