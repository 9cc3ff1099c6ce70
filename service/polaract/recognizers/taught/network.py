"""A trained STP-Net as a source of features for a taught model.

Its step graph is run unchanged. Each branch keeps the pooled features of its last frames as a state
of (batch, frames, channels), so the newest row of that state describes the newest frame.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from polaract.polarization.reduce import Reduced, Size
from polaract.recognizers.session import Session

T = TypeVar("T")

NETWORK_GRAPH = "network.onnx"
VECTOR_LENGTH = 2048  # Of each kind, as the codebook gives it.

_GAIN = 100  # To the size of the descriptors' vectors, for which the least `faint` is set.
_MIRRORED_ANGLES = [0, 3, 2, 1]  # In a mirror, 45 degrees become 135.


class NetworkUse(BaseModel):
    """How a taught model runs its network."""

    model_config = ConfigDict(frozen=True)

    reach: int = Field(ge=0, le=1000, description="How many earlier frames a frame's features see")
    polarized: bool = Field(description="If not, it is given intensity as unpolarized light")
    mirror: bool = Field(description="Whether the mirror image's features are added")


class Network:
    def __init__(self, session: Session, use: NetworkUse) -> None:
        self.session, self.use = session, use
        self.size = Size(*session.inputs["frame"][:1:-1])
        self.lag = use.reach // 2  # The features describe the motion of so many frames ago.

    @cached_property
    def still(self) -> NDArray[np.float32]:
        """The features of a scene in which nothing moves."""
        return NetworkStream(self).update(np.ones((4, *self.size[::-1]), np.uint16))

    def vectors(self, features: NDArray[Any]) -> NDArray[np.float32]:
        """From (frames, images, channels) to one more kind of `Vectors`, which is 0 if still.

        Features are squared, so that their mean over time is near the maximum that the network
        was trained on. `normalised` takes the root again.
        """
        excess = features - self.still
        vectors = np.zeros((len(features), 1, VECTOR_LENGTH), np.float32)
        vectors[:, 0, : features.shape[2]] = _GAIN * (excess * abs(excess)).mean(1)
        return vectors

    def held(self, frames: Iterable[T]) -> Iterator[T]:
        """A cut clip's frames, with the last repeated until the features have caught up with it."""
        last: list[T] = []
        for frame in frames:
            last = [frame]
            yield frame
        yield from last * self.lag


class NetworkStream:
    """Follows one unbroken run of frames, as if its first had stood still before it."""

    def __init__(self, network: Network) -> None:
        self._session, self._use = network.session, network.use
        self._histories = histories(self._session)
        zeros = {name: self._session.zeros(name, 1) for name in self._session.inputs}
        self._inputs = [dict(zeros) for _ in range(1 + self._use.mirror)]
        self._started = False

    def update(self, frame: Reduced) -> NDArray[np.float32]:
        """(images, channels): the features of the frame, and perhaps of its mirror image."""
        planes = frame.astype(np.float32)
        if not self._use.polarized:
            planes[:] = planes.mean(0)
        images = [planes, planes[_MIRRORED_ANGLES, :, ::-1]] if self._use.mirror else [planes]
        for _ in range(1 if self._started else self._use.reach + 1):
            for inputs, image in zip(self._inputs, images, strict=True):
                inputs["frame"] = image[None]
                found = self._session.run(*inputs.values())
                outputs = zip(self._session.outputs, found, strict=True)
                inputs |= {name.removeprefix("next_"): x for name, x in outputs if name != "scores"}
        self._started = True
        return np.array([np.hstack([x[n][0, -1] for n in self._histories]) for x in self._inputs])


def histories(session: Session) -> list[str]:
    """The names of the states that hold pooled features, one for each branch."""
    return [name for name, shape in session.inputs.items() if len(shape) == 3]
