"""A trained STP-Net as a source of features for a taught model.

Its step graph is run unchanged. Each branch keeps the pooled features of its last frames as a state
of (batch, frames, channels), so the newest row of that state describes the newest frame.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import PrivateAttr

from polaract.features.extractor import Block, Extractor
from polaract.polarization.layouts import MIRRORED_ANGLES
from polaract.polarization.reduce import Reduced
from polaract.session import Session

NETWORK_GRAPH = "network.onnx"

_GAIN = 100  # To the size of the descriptors' vectors, for which the least norm floor is set.


class NetworkFeatures(Extractor):
    """Unless `polarized`, the network is given intensity as unpolarized light."""

    name = "network"

    length: int  # Any entries beyond the network's own features are 0.
    sha256: str = ""  # Of the graph, which the cache must tell from others.
    _session: Session = PrivateAttr()
    _still: NDArray[np.float32] = PrivateAttr()  # The features of a scene in which nothing moves.

    @property
    def blocks(self) -> list[Block]:
        reads = "stokes" if self.polarized else "intensity"
        return [Block(self.name, self.length, (20, 5, 1), input=reads)]

    def load(self, bundle: Path) -> None:
        self._session = Session(bundle / NETWORK_GRAPH)
        self._still = self.raw_stream()(np.ones(self._session.inputs["frame"][1:], np.uint16))

    def stream(self) -> Callable[[Reduced], Any]:
        """Features are squared, so that their mean over time is near the maximum that the network
        was trained on. `normalised` takes the root again."""
        read, still = self.raw_stream(), self._still

        def vector(frame: Reduced) -> NDArray[Any]:
            excess = read(frame) - still
            return np.pad(_GAIN * (excess * abs(excess)).mean(0), (0, self.length - len(still.T)))

        return vector

    def raw_stream(self) -> Callable[[Reduced], NDArray[np.float32]]:
        """Gives (images, channels), as if the first frame had stood still before the run."""
        session, kept, repeats = self._session, histories(self._session), self.reach + 1
        zeros = {name: session.zeros(name, 1) for name in session.inputs}
        states = [dict(zeros) for _ in range(1 + self.mirror)]

        def features(frame: Reduced) -> NDArray[np.float32]:
            nonlocal repeats
            planes = frame.astype(np.float32)
            if not self.polarized:
                planes[:] = planes.mean(0)
            for state, image in zip(
                states, (planes, planes[MIRRORED_ANGLES, :, ::-1]), strict=False
            ):
                state["frame"] = image[None]
                for _ in range(repeats):
                    outputs = zip(session.outputs, session.run(*state.values()), strict=True)
                    state |= {n.removeprefix("next_"): x for n, x in outputs if n != "scores"}
            repeats = 1
            return np.array([np.hstack([state[name][0, -1] for name in kept]) for state in states])

        return features


def histories(session: Session) -> list[str]:
    """The names of the states that hold pooled features, one for each branch."""
    return [name for name, shape in session.inputs.items() if len(shape) == 3]
