"""Dense motion descriptors, encoded by a codebook: a block for each kind of histogram."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PrivateAttr

from polaract.features.codebook import VECTOR_LENGTH, Codebook
from polaract.features.descriptors import (
    INTENSITY_KINDS,
    LENGTH,
    PAIRS,
    PLACES,
    POLARIZATION_KINDS,
    Describer,
    kind_count,
)
from polaract.features.extractor import Block, Extractor
from polaract.polarization.reduce import Reduced
from polaract.session import Session

ENCODER_GRAPH = "encoder.onnx"


class DenseMotion(Extractor):
    name = "dense_motion"

    reach: int = PAIRS
    mirror: bool = Field(default=False, repr=False)  # Its records don't depend on this.
    encodes: bool = True  # If not, it has no blocks, and only says how much moves.
    _codebook: Codebook = PrivateAttr()
    _encoder: Session = PrivateAttr()

    @property
    def blocks(self) -> list[Block]:
        # Bare direction helps short windows carry over to new people. Whole clips need it less.
        blocks = [
            Block(x, VECTOR_LENGTH, (1,), 0.2 if x == "direction" else 1) for x in INTENSITY_KINDS
        ]
        for x in POLARIZATION_KINDS * self.polarized:
            blocks.append(Block(x, VECTOR_LENGTH, input=x, rank=int(x != "dop")))
        return blocks * self.encodes

    @property
    def record(self) -> np.dtype[Any]:
        """`LocalDescriptors`."""
        each = (kind_count(self.polarized), PLACES)
        shapes = ("u1", (*each, LENGTH)), ("f4", each), ("u1", (*each, 2))
        return np.dtype(list(zip(("descriptors", "weights", "cells"), shapes, strict=True)))

    def stream(self) -> Callable[[Reduced], Any]:
        return Describer(self.polarized).update

    def vectors(self, records: NDArray[Any]) -> NDArray[np.float32]:
        kinds = kind_count(self.polarized) * self.encodes  # The records may hold more.
        descriptors, weights = records["descriptors"][:, :kinds], records["weights"][:, :kinds]
        vectors = np.zeros((len(records), kinds, VECTOR_LENGTH), np.float32)
        moving = np.flatnonzero(weights.any((1, 2)))
        for start in range(0, len(moving), 16):  # So few stay in the processor's cache.
            some = moving[start : start + 16]
            [vectors[some]] = self._encoder.run(descriptors[some], weights[some])
        return vectors.reshape(len(records), -1)

    def fit(self, records: NDArray[Any], bundle: Path) -> None:
        self._codebook = Codebook.fit(records["descriptors"], records["weights"], self.mirror)
        self._write(bundle)

    def load(self, bundle: Path) -> None:
        if self.encodes:
            self._encoder = Session(bundle / ENCODER_GRAPH)

    def keeping(self, blocks: set[str], bundle: Path) -> Self:
        kept = self.model_copy(update={"polarized": not blocks.isdisjoint(POLARIZATION_KINDS)})
        kept._write(bundle)
        return kept

    def _write(self, bundle: Path) -> None:
        self._codebook.write(bundle / ENCODER_GRAPH, kind_count(self.polarized))
        self.load(bundle)


def motion_of(records: NDArray[Any]) -> NDArray[np.float64]:
    """How much moved in each frame."""
    return np.asarray(records["weights"].sum(-1).mean(-1), float)
