"""A model's extractors side by side. Teaching and serving both read frames through this."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from polaract.errors import BundleError
from polaract.features.dense import DenseMotion, motion_of
from polaract.features.extractor import Extractor
from polaract.features.look import Look
from polaract.features.motion import SIZE
from polaract.features.network import NetworkFeatures
from polaract.features.pooling import ClipSum, Vectors
from polaract.polarization.reduce import Reduced

EXTRACTORS: list[type[Extractor]] = [DenseMotion, Look]
"""Those that teaching always tries."""


class FeatureUnion:
    """It always holds `DenseMotion`, which also says how much moves."""

    def __init__(self, extractors: Iterable[Extractor]) -> None:
        self.extractors = own = list(extractors)
        self.blocks = [block for each in own for block in each.blocks]
        if len({block.name for block in self.blocks}) < len(self.blocks):
            raise ValueError(f"two of these blocks have one name: {[x.name for x in self.blocks]}")
        self.length = sum(block.length for block in self.blocks)
        self.record = np.dtype([(each.name, each.record) for each in own])
        self.reach, self.lag = max(x.reach for x in own), max(x.lag for x in own)
        self.size = next((each.size for each in own if each.size), SIZE)

    @classmethod
    def load(cls, settings: Mapping[str, Any], bundle: Path) -> Self:
        """Takes what `settings` gave."""
        kinds = {kind.name: kind for kind in EXTRACTORS} | {NetworkFeatures.name: NetworkFeatures}
        try:
            extractors = [kinds[name].model_validate(own) for name, own in settings.items()]
        except (KeyError, ValidationError) as error:
            message = f"{bundle} reads features that this version doesn't know; upgrade polaract"
            raise BundleError(message) from error
        for extractor in extractors:
            extractor.load(bundle)
        return cls(extractors)

    def settings(self) -> dict[str, Any]:
        return {each.name: each.model_dump(exclude_none=True) for each in self.extractors}

    def stream(self) -> Callable[[Reduced], NDArray[np.void]]:
        """As an extractor's, but each record is an array of one, with a field for each of them.

        A frame that is repeated more than `reach` times, as in padding, gets its last record again.
        """
        streams = [each.stream() for each in self.extractors]
        last, repeats, record = None, 0, np.zeros(1, self.record)

        def record_of(frame: Reduced) -> NDArray[np.void]:
            nonlocal last, repeats, record
            repeats = repeats + 1 if frame is last else 0
            last = frame
            if repeats <= self.reach:
                record = np.array([tuple(read(frame) for read in streams)], self.record)
            return record

        return record_of

    def vectors(self, records: NDArray[np.void]) -> Vectors:
        return np.hstack([each.vectors(records[each.name]) for each in self.extractors])

    def motion(self, records: NDArray[np.void]) -> NDArray[Any]:
        return motion_of(records[DenseMotion.name])

    def clip_sum(self) -> ClipSum:
        """It wants `lag` more frames after the clip, in which the last one may be held."""
        return ClipSum(
            np.hstack([np.full(b.length, x.lag) for x in self.extractors for b in x.blocks])
        )
