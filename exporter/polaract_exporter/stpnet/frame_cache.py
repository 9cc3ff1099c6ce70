"""Frames as the network's first layers see them, cached in a file that is small and quick to read.

It keeps the square root of the light, in which shot noise is even, in steps of about 1% of the mean
light. Each chunk of frames holds the changes from frame to frame, deflated.
"""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from polaract.clips.frame import Frame
from polaract.clips.sampling import picked
from polaract.errors import SettingError
from polaract.labels.examples import Example
from polaract.polarization.reduce import Reduction
from polaract.recognizers.actar.masking import PersonMask
from polaract.training.cache import DescribedClip, Description, described
from polaract_exporter.recipe import AnyRecipe, StpNetRecipe

_CHUNK = 12
_STEPS = 160  # From black to the mean's root, at least.
_INDEX = np.dtype([("start", int), ("size", int), ("step", np.float32), ("shape", int, 3)])


@dataclass(frozen=True)
class FrameClip(DescribedClip):
    index: NDArray[np.void]  # For each chunk.

    @property
    def polarized(self) -> bool:
        return 4 in self.index["shape"][:, 2]

    def read(self, positions: NDArray[np.integer]) -> NDArray[np.float32]:
        """(T, H, W, 4), or (T, H, W, 1) where all angles are alike."""
        shape = len(positions), *self.index["shape"][0, :2], 4 if self.polarized else 1
        frames, (chunks, places) = np.empty(shape, np.float32), np.divmod(positions, _CHUNK)
        for chunk in set(chunks.tolist()):
            start, size, step, own = self.index[chunk]
            packed = np.fromfile(self.folder / "pixels", np.uint8, size, offset=start)
            inflated, wanted = (
                np.frombuffer(zlib.decompress(packed.data), np.uint8),
                chunks == chunk,
            )
            low, high = inflated.reshape(2, -1, *own)[:, : places[wanted].max() + 1]
            roots = high.astype(np.uint16) << 8 | low
            for place in range(1, len(roots)):
                roots[place] += roots[place - 1] - np.uint16(128)
            frames[wanted] = np.square(roots[places[wanted]] * step)
        return frames


def frame_clips(examples: list[Example], recipe: StpNetRecipe, bundle: Path) -> list[FrameClip]:
    """The bundle's networks find a `person` mask."""
    mask, even = (
        PersonMask(bundle, "auto") if recipe.mask == "person" else None,
        recipe.sampling == "even",
    )

    def pick(run: Iterable[Frame], fps: float) -> Iterable[Frame]:
        """At twice the model's rate, so that a window can start between two of its frames."""
        return (
            run if even else (next(x) for _, x in groupby(picked(run, 2 * fps), lambda x: x.index))
        )

    writer, settings = (
        partial(_FrameWriter, recipe, mask),
        (recipe.size, recipe.shrink, recipe.mask, even),
    )
    how = Description(
        "Decoding", writer, settings, recipe.fps, recipe.inputs != [["intensity"]], pick
    )
    indexed = ((clip, np.load(clip.folder / "index.npy")) for clip in described(examples, how))
    return [FrameClip(x.examples, x.folder, x.times_s, index) for x, index in indexed]


def with_wanted_masks(examples: list[Example], recipe: AnyRecipe) -> list[Example]:
    if not (isinstance(recipe, StpNetRecipe) and recipe.mask == "supplied"):
        clips = (replace(example.clip, mask=None) for example in examples)
        pairs = zip(examples, clips, strict=True)
        return [replace(e, recording=replace(e.recording, clip=clip)) for e, clip in pairs]
    if unmasked := [example for example in examples if not example.clip.mask]:
        raise SettingError(f"{unmasked[0].name} has no mask; name it in a manifest's `mask` column")
    return examples


class _FrameWriter:
    def __init__(self, recipe: StpNetRecipe, mask: PersonMask | None, folder: Path) -> None:
        self._recipe, self._mask, self._folder = recipe, mask, folder
        self._waiting, self._index = list[NDArray[Any]](), list[tuple[Any, ...]]()

    def add(self, frame: Frame) -> None:
        """Shrinks it as the graph does."""
        if len(self._waiting) == _CHUNK:
            self._flush()
        planes, factor = frame.reduced(Reduction(self._recipe.size)), self._recipe.shrink
        height, width = (side // factor for side in planes.shape[1:])
        whole = (self._mask(planes) if self._mask else planes)[
            :, : height * factor, : width * factor
        ]
        small = [
            cv2.resize(plane, (width, height), interpolation=cv2.INTER_AREA) for plane in whole
        ]
        self._waiting.append(np.dstack(small))

    def close(self) -> None:
        self._flush()
        np.save(self._folder / "index.npy", np.array(self._index, _INDEX))

    def _flush(self) -> None:
        frames, self._waiting = np.array(self._waiting, np.float32), []
        if (frames == frames[..., :1]).all():  # Plain video.
            frames = frames[..., :1]
        # Chunks of a scene mostly get the same step, so what stands still keeps its values.
        step = 2 ** (np.floor(np.log2(max(frames.mean(), 1))) / 2) / _STEPS
        roots = np.rint(np.sqrt(frames) / step).clip(max=65535).astype("<u2")
        roots[1:] -= roots[:-1] - np.uint16(128)  # Most changes then leave the high byte at 0.
        deflate = zlib.compressobj(strategy=zlib.Z_RLE)
        packed = deflate.compress(roots.view(np.uint8).reshape(-1, 2).T.tobytes()) + deflate.flush()
        with (self._folder / "pixels").open("ab") as file:
            self._index.append((file.tell(), file.write(packed), step, frames.shape[1:]))
