"""What the heads learn from: whole examples, and the windows around moments of the clips."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polaract.errors import SettingError
from polaract.features.extractor import Block
from polaract.features.pooling import Normaliser, Window, columns, window_weights
from polaract.features.union import FeatureUnion
from polaract.labels.examples import Example
from polaract.parallel import threads
from polaract.schemas import NO_ACTION, RESERVED_LABELS
from polaract.training.ridge import UNLABELLED, Array, Origin, Samples
from polaract.training.teaching.describing import FeatureClip
from polaract.training.teaching.moments import Moments, choose_learnt, whole_examples
from polaract.training.teaching.projection import Projection
from polaract.training.teaching.timing import Timing

_MOVING_FRAMES = 600
_PROJECTED_WINDOWS = 1500  # On which the projection is fitted.
_MOST_TRIED = 10_000  # Moments of the timed recordings, on which events are tried.
_FAINT = 0.05  # Of the vector of the action that moves least.


@dataclass(frozen=True)
class MarkedSamples:
    """Samples with all the labels that hold for each. One more sample is a still scene."""

    features: Array
    blocks: dict[Block, slice]
    origins: list[Origin]
    labels: list[str]
    marks: NDArray[np.bool_]  # (origins, labels). A sample without any isn't learnt.

    def of(self, labels: list[str]) -> Samples:
        """For a head of these labels. The others are `none`, and two at once aren't learnt."""
        own, none = self.marks[:, [*map(self.labels.index, labels)]], labels.index(NO_ACTION)
        targets = np.where(own.any(1), own.argmax(1), none)
        targets[(own.sum(1) > 1) | ~self.marks.any(1)] = UNLABELLED
        return Samples(self.features, self.blocks, labels, np.append(targets, none), self.origins)


class Stretch(NamedTuple):
    """A timed recording's moments, a step apart."""

    clip: FeatureClip
    times_s: Array
    windows: Array
    looks: Array


@dataclass(frozen=True)
class TrainingSet:
    clips: MarkedSamples
    windows: MarkedSamples  # Projected.
    looks: MarkedSamples  # For the states.
    stretches: list[Stretch]
    projection: Projection
    norm_floors: dict[str, float]  # By block.


def moving_records(clips: Sequence[FeatureClip]) -> NDArray[np.void]:
    """Frames are drawn so that each example counts alike, however long or lively it is."""
    rng, chances = np.random.default_rng(0), [np.zeros(len(each)) for each in clips]
    for each, own in zip(clips, chances, strict=True):
        for span in map(each.positions, each.examples):
            motion = each.motion[span.start : span.stop]
            own[span.start : span.stop] = motion / (motion.sum() + each.motion.mean() + 1e-9)
    total = sum(own.sum() for own in chances) + 1e-9
    drawn = [
        each.records(at, at + 1)
        for each, own in zip(clips, chances, strict=True)
        for at in np.flatnonzero(rng.random(len(own)) < own * _MOVING_FRAMES / total).tolist()
    ]
    return np.hstack(drawn or [clips[0].records(0, 1)])


def gather(
    clips: Sequence[FeatureClip],
    union: FeatureUnion,
    labels: list[str],
    timing: Timing,
    still: list[str],
) -> TrainingSet:
    """Encodes the clips twice: to learn the features' scales and components, and to use them."""
    moments = [Moments(clip, labels, timing, still) for clip in clips]
    choose_learnt(moments, labels.index(NO_ACTION), timing.span, idle_matters=bool(still))
    share = _PROJECTED_WINDOWS / max(sum(len(each.learnt) for each in moments), 1)
    blocks, whole = (
        dict(zip(union.blocks, columns(union.blocks, 1), strict=True)),
        whole_examples(clips),
    )
    nothing = np.zeros((1, len(timing.windows), union.length), np.float32)

    with threads() as pool:
        read = pool.map(lambda x, y: _first_reading(union, timing, x, y, share), moments, whole)
        of_clips, some = (np.concatenate(part) for part in zip(*read, strict=True))
        names = [example.label for examples in whole for example in examples]
        floors = _norm_floors(of_clips[:, 0], union.blocks, names)
        normalised = Normaliser(union.blocks, list(floors.values()))
        pieces = [*np.array_split(some, len(some) // 16 + 1), nothing[0]]  # They fit in the cache.
        projection = Projection(union.blocks, np.vstack([*pool.map(normalised, pieces)]), pool)
        reader = _MomentReader(union, timing, normalised, projection)
        frames = sum(len(clip) for clip in clips if clip.timed and not clip.augmented)
        tried = min(_MOST_TRIED * timing.step / max(frames, 1), 1)
        found = list(pool.map(lambda each: reader.read(each, tried), moments))

    clip_origins = [
        Origin(e, each.times_s[(own := each.positions(e))[len(own) // 2]], each.augmented)
        for each, examples in zip(clips, whole, strict=True)
        for e in examples
    ]
    of_clips = np.vstack([of_clips, nothing[:, :2]]).reshape(-1, union.length)
    of_clips = normalised(of_clips).reshape(len(names) + 1, 2, -1)
    windows, looks = (
        np.concatenate([*(each[n] for each in found), last])
        for n, last in enumerate(reader.features(np.hstack([nothing, nothing[:, :1]])))
    )
    origins = [origin for each in moments for origin in each.origins()]
    marks = np.vstack([each.marks[each.learnt] for each in moments])
    # An augmented copy is moved and zoomed, which a part in its place is not.
    shown = np.hstack([each.within_clip() & (not each.clip.augmented) for each in moments])
    return TrainingSet(
        MarkedSamples(of_clips, blocks, clip_origins, labels, np.equal.outer(names, labels)),
        MarkedSamples(windows, projection.blocks, origins, labels, marks),
        MarkedSamples(looks, reader.look_blocks, origins, labels, marks & shown[:, None]),
        [stretch for *_, stretch in found if len(stretch.times_s)],
        projection,
        floors,
    )


def _first_reading(
    union: FeatureUnion, timing: Timing, moments: Moments, examples: list[Example], share: float
) -> tuple[Array, Array]:
    """The whole examples' vectors, and those of one window for a share of the moments."""
    clip, weights = moments.clip, window_weights(timing.windows)
    rng, span = np.random.default_rng(len(clip)), weights.shape[1]
    ends = moments.learnt[rng.random(len(moments.learnt)) < share]
    sums, some = [(clip.positions(e), union.clip_sum()) for e in examples], []
    for start, vectors in clip.chunks(union, span):
        fresh = vectors[span - 1 :]
        for end in ends[(ends >= start) & (ends < start + len(fresh))].tolist():
            some.append(rng.choice(weights) @ vectors[end - start :][:span])
        for frames, total in sums:
            a, b = max(frames.start, start), min(frames.stop + union.lag, start + len(fresh))
            if a < b:
                total.add(fresh[a - start : b - start], clip.motion[a:b])
    whole = np.array([total.vectors() for _, total in sums], np.float32)
    return whole.reshape(-1, 2, union.length), np.array(some, np.float32).reshape(-1, union.length)


class _MomentReader:
    def __init__(
        self, union: FeatureUnion, timing: Timing, normalised: Normaliser, projection: Projection
    ) -> None:
        self._union, self._timing = union, timing
        self._normalised, self._projection = normalised, projection
        places = zip(union.blocks, columns(union.blocks, 1), strict=True)
        looks = {x._replace(weights=x.for_states): at for x, at in places if x.for_states}
        self._look = np.r_[0:0, *looks.values()]
        self.look_blocks = dict(zip(looks, columns(list(looks), 1), strict=True))

    def read(self, moments: Moments, tried: float) -> tuple[Array, Array, Stretch]:
        """The learnt moments' windows and looks, and the stretch over the clip's first share."""
        clip, timing = moments.clip, self._timing
        count = round(len(clip) * tried) if clip.timed and not clip.augmented else 0
        ends = np.union1d(moments.learnt, grid := np.arange(0, count, timing.step) + timing.delay)
        read = self._vectors(clip, ends, [*timing.windows, timing.state_windows[1]])
        windows, looks = map(np.concatenate, zip(*map(self.features, read), strict=True))
        learnt, stepped = np.searchsorted(ends, moments.learnt), np.searchsorted(ends, grid)
        times_s = clip.times_s[grid - timing.delay]
        return (
            windows[learnt],
            looks[learnt],
            Stretch(clip, times_s, windows[stepped], looks[stepped]),
        )

    def features(self, vectors: Array) -> tuple[Array, Array]:
        """Of (moments, windows, length) vectors, whose last window is that of the look."""
        count, windows, length = vectors.shape
        features = self._normalised(vectors.reshape(-1, length))
        projected = self._projection(features)
        return (
            projected.reshape(count, windows, projected.shape[1])[:, :-1],
            features[windows - 1 :: windows, None][..., self._look],
        )

    def _vectors(self, clip: FeatureClip, ends: Array, windows: list[Window]) -> Iterator[Array]:
        span, (newest, oldest) = self._timing.span, np.transpose(windows)
        lengths = np.c_[oldest - newest].astype(np.float32)
        for start, vectors in clip.chunks(self._union, span):
            sums = np.zeros((len(vectors) + 1, vectors.shape[1]), np.float32)
            for row, vector in enumerate(vectors):  # Five times as fast as cumsum.
                np.add(sums[row], vector, out=sums[row + 1])
            rows = ends[(ends >= start) & (ends <= start + len(vectors) - span)] - start + span
            for some in np.array_split(rows[:, None], len(rows) // 8 + 1):
                yield (sums[some - newest] - sums[some - oldest]) / lengths


def _norm_floors(vectors: NDArray[Any], blocks: list[Block], labels: list[str]) -> dict[str, float]:
    sizes, names = np.array([abs(vectors[:, x]).sum(1) for x in columns(blocks)]), np.array(labels)
    medians = [np.median(sizes[:, names == x], axis=1) for x in set(labels) - set(RESERVED_LABELS)]
    if not medians:
        raise SettingError("the examples of the actions are too short to hold a frame")
    # An action in which nothing moves mustn't make noise count.
    least = np.maximum(np.min(medians, axis=0), 0.1 * np.max(medians, axis=0))
    floors = np.maximum(_FAINT * least, 1)
    return {block.name: float(f"{x:.4g}") for block, x in zip(blocks, floors, strict=True)}
