"""A clip as one vector, for clustering, plots and users' own classifiers."""

import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import TypeAlias

import numpy as np
import onnx
from numpy.typing import NDArray

from polaract.clips.frame import Frames
from polaract.clips.sampling import longest_run, runs
from polaract.errors import BundleError
from polaract.parallel import usable_cores
from polaract.pipeline.classify import one_window
from polaract.polarization.reduce import Reduced
from polaract.recognizers.bundle import Card
from polaract.recognizers.stpnet import WINDOW_GRAPH
from polaract.session import Device, Session

Vector: TypeAlias = NDArray[np.float32]


class WindowFeatures:
    """What a network's output layer reads. In STP-Net, those are the pooled features."""

    def __init__(self, bundle: Path, card: Card, device: Device) -> None:
        network = onnx.load(bundle / WINDOW_GRAPH)
        # The output layer is the one that has the weights of that name in weights.safetensors.
        reads = {x: node.input[0] for node in network.graph.node for x in node.input[1:]}
        if (name := reads.get("output.weight")) is None:
            raise BundleError(f"{bundle} has no features, as `train` didn't make it")
        read = onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)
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
    filled = False
    for run in runs(frames(), card.fps) if card.sampling == "sliding" else ():
        window, unused = deque[Reduced](maxlen=card.frames), 0
        for frame in chain(run, [None]):
            if frame:
                window.append(frame.reduced(card.reduction))
                unused += 1
            if len(window) == card.frames and 2 * unused >= (card.frames if frame else 1):
                yield list(window)
                unused, filled = 0, True
    if not filled:
        longest = frames if card.sampling == "even" else longest_run(frames, card.fps)
        yield [planes for _, planes in one_window(card, longest)]
