"""A clip as one vector, for clustering, plots and users' own classifiers."""

import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
import onnx
from numpy.typing import NDArray

from polaract.clips.frame import Frame
from polaract.clips.sampling import Sampler
from polaract.errors import BundleError
from polaract.pipeline.classify import Frames, one_window
from polaract.polarization.reduce import Reduced
from polaract.recognizers.bundle import Card
from polaract.recognizers.session import Device, Session, usable_cores
from polaract.recognizers.stpnet import WINDOW_GRAPH

Vector: TypeAlias = NDArray[np.float32]


class NetworkFeatures:
    """What a network's output layer reads. In STP-Net, those are the pooled features."""

    def __init__(self, bundle: Path, card: Card, device: Device) -> None:
        network = onnx.load(bundle / WINDOW_GRAPH)
        layers = [node for node in network.graph.node if node.op_type == "Gemm"]
        # In our own networks, the test for `unknown` comes after the layer that gives the labels.
        layers = [node for node in layers if "output.weight" in node.input] or layers
        if not layers:
            raise BundleError(f"{bundle} has no features: its network has no linear layer")
        read = onnx.helper.make_tensor_value_info(layers[-1].input[0], onnx.TensorProto.FLOAT, None)
        network.graph.output.append(read)
        with tempfile.TemporaryDirectory() as folder:
            onnx.save(network, path := Path(folder) / WINDOW_GRAPH)
            self._session = Session(path, device, usable_cores())
        # Unlike a step, the window graph takes frames of the model's full size.
        self._card, self._mask = card.model_copy(update={"shrink": 1}), None
        if card.mask == "person":
            from polaract.recognizers.actar.masking import PersonMask

            self._mask = PersonMask(bundle, device)

    def of(self, frames: Frames) -> Vector:
        """Returns the mean over the clip's windows."""
        vectors = [self._of_window(window) for window in _windows(self._card, frames)]
        return np.asarray(np.mean(vectors, axis=0), np.float32)

    def _of_window(self, window: Sequence[Reduced]) -> Vector:
        seen = list(map(self._mask, window)) if self._mask else window
        return np.asarray(self._session.run(np.stack(seen, axis=1, dtype=np.float32)[None])[-1][0])


def _windows(card: Card, frames: Frames) -> Iterator[Sequence[Reduced]]:
    """Windows that overlap by half and reach the end of each unbroken run of frames.

    If no run fills a window, it gives the one that `classify` makes of the longest.
    """
    sampler, window = Sampler[Frame](card.fps), deque[Reduced](maxlen=card.frames)
    runs_s, unused, filled = list[tuple[float, float]](), 0, False
    for frame in frames():
        if not runs_s or sampler.follows_gap(frame):
            if len(window) == card.frames and unused:
                yield list(window)
            sampler.reset()
            window.clear()
            runs_s.append((frame.time_s, frame.time_s))
            unused = 0
        runs_s[-1] = runs_s[-1][0], frame.time_s
        for picked in sampler.update(frame):
            if card.sampling == "sliding":
                window.append(picked.reduced(card.reduction))
                unused += 1
            if len(window) == card.frames and 2 * unused >= card.frames:
                yield list(window)
                unused, filled = 0, True
    if len(window) == card.frames and unused:
        yield list(window)
    if not filled:
        start_s, end_s = max(runs_s, key=lambda run: run[1] - run[0])
        longest = one_window(card, lambda: (x for x in frames() if start_s <= x.time_s <= end_s))
        yield [planes for _, planes in longest]
