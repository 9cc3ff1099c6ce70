"""What the heads learn from: whole examples, and windows along the footage."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polaract.errors import SettingError
from polaract.learning.examples import Example, Recording
from polaract.learning.teaching.footage import Encoder, Footage
from polaract.recognizers.session import usable_cores
from polaract.recognizers.taught import features
from polaract.recognizers.taught.features import ClipSum, Vectors, Window
from polaract.recognizers.taught.network import VECTOR_LENGTH
from polaract.schemas import NO_ACTION, RESERVED_LABELS

UNLABELLED = -1

_MOST_SAMPLES, _MOST_BYTES = 4000, 650e6  # Of one head. Solving takes their number cubed.
_CHUNK_FRAMES, _MOST_THREADS = 256, 4
_FAINT = 0.05  # Of the vector of the action that moves least.


@dataclass(frozen=True)
class Samples:
    """The last sample is made up: a still scene, which is `none`."""

    features: NDArray[np.float32]  # (windows, kinds, samples, length)
    targets: NDArray[np.intp]  # (delays, samples): the label's index, for each delay.
    moments: list[tuple[Recording, float]]  # Where and when each real one is.
    spoilt: NDArray[np.bool_]

    def among(self, examples: Sequence[Example]) -> NDArray[np.bool_]:
        """Which samples are these examples'."""
        inside = np.zeros(len(self.moments) + 1, bool)
        for example in examples:
            if found := self._by_recording.get(example.recording):
                span = example.positions(found[0])
                inside[found[1][span.start : span.stop]] = True
        return inside

    @cached_property
    def _by_recording(self) -> dict[Recording, list[NDArray[Any]]]:
        """The samples' times, rising, and their indices."""
        pairs = defaultdict(list)
        for index, (recording, time_s) in enumerate(self.moments):
            pairs[recording].append((time_s, index))
        return {key: list(map(np.array, zip(*sorted(x), strict=True))) for key, x in pairs.items()}


@dataclass(frozen=True)
class Material:
    clips: Samples
    clip_examples: list[Example | None]  # Of each clip sample, unless it is a spoilt copy.
    windows: Samples
    faint: list[float]


def gather(
    footage: Sequence[Footage],
    encoder: Encoder,
    labels: list[str],
    windows: Sequence[Window],
    delays: Sequence[int],
) -> Material:
    """Encodes the footage once. With a delay, a window has the label of so many frames ago."""
    kinds, length = encoder.kinds, VECTOR_LENGTH
    weights, none = features.window_weights(windows), labels.index(NO_ACTION)
    marks = [_frame_labels(each, labels, delays, weights.shape[1]) for each in footage]
    most = min(_MOST_SAMPLES, int(_MOST_BYTES / (4 * len(windows) * kinds * length)))
    ends = _window_ends(footage, marks, none, weights.shape[1], most)
    whole = _whole_examples(footage, most // 3)

    of_windows = np.zeros((len(windows), kinds, sum(map(len, ends)) + 1, length + 1), np.float32)
    of_clips = np.zeros((2, kinds, sum(map(len, whole)) + 1, length + 1), np.float32)
    fill = partial(_fill, encoder, weights)
    with ThreadPoolExecutor(min(usable_cores(), _MOST_THREADS)) as pool:
        slots = _slots(of_windows, ends), _slots(of_clips, whole)
        list(pool.map(fill, footage, ends, whole, *slots))

    taught = [(each, e) for each, examples in zip(footage, whole, strict=True) for e in examples]
    faint = _faint(of_clips[0, :, :-1], [example.label for _, example in taught])
    for vectors in (*np.moveaxis(of_windows, 2, 0), *np.moveaxis(of_clips, 2, 0)):
        vectors[:] = features.normalised(vectors[..., :-1], faint)
    clips = Samples(
        of_clips,
        np.array([[*(labels.index(example.label) for _, example in taught), none]]),
        [(e.recording, each.times_s[_middle(each.positions(e))]) for each, e in taught],
        np.array([*(each.spoilt for each, _ in taught), False]),
    )
    targets = [own[:, at] for own, at in zip(marks, ends, strict=True)]
    moments = [
        (each.examples[0].recording, time_s)
        for each, at in zip(footage, ends, strict=True)
        for time_s in each.times_s.take(at, mode="clip")
    ]
    spoilt = np.append(np.repeat([x.spoilt for x in footage], list(map(len, ends))), False)
    return Material(
        clips,
        [None if each.spoilt else example for each, example in taught],
        Samples(
            of_windows, np.hstack([*targets, np.full((len(delays), 1), none)]), moments, spoilt
        ),
        faint,
    )


def _slots(vectors: NDArray[Any], groups: Sequence[Sized]) -> list[NDArray[Any]]:
    """For each group, a view of its samples' vectors, with the samples first."""
    by_sample = np.moveaxis(vectors[..., :-1], 2, 0)
    return np.split(by_sample, np.cumsum([len(group) for group in groups]))[:-1]


def _fill(
    encoder: Encoder,
    weights: NDArray[Any],
    footage: Footage,
    ends: NDArray[np.intp],
    examples: list[Example],
    of_windows: NDArray[Any],
    of_clips: NDArray[Any],
) -> None:
    span, lag = weights.shape[1], encoder.network.lag if encoder.network else 0
    # A network's features come `lag` frames late, so each example has a second sum for them.
    sums = [(footage.positions(e), {late: ClipSum() for late in (0, lag)}) for e in examples]
    for start, vectors in chunks(footage, encoder, span):
        fresh = vectors[span - 1 :]
        for index in np.flatnonzero((ends >= start) & (ends < start + len(fresh))).tolist():
            of_windows[index] = features.pooled(weights, vectors[ends[index] - start :][:span])
        stop = min(start + len(fresh), len(footage))
        for frames, totals in sums:
            for late, total in totals.items():
                if (a := max(frames.start + late, start)) < (b := min(frames.stop + late, stop)):
                    total.add(fresh[a - start : b - start], footage.motion[a - late : b - late])
    for index, (frames, totals) in enumerate(sums):
        of_clips[index] = totals[0].vectors()
        if lag and frames.start + lag < len(footage):
            of_clips[index, :, -1] = totals[lag].vectors()[:, -1]


def chunks(footage: Footage, encoder: Encoder, span: int) -> Iterator[tuple[int, Vectors]]:
    """Each chunk's first frame, and its vectors after those of the `span - 1` frames before it.

    The scene is still before the footage, and for `span` frames after a cut clip.
    """
    vectors = features.stillness(span - 1, encoder.kinds)
    for start in range(0, len(footage), _CHUNK_FRAMES):
        stop = min(start + _CHUNK_FRAMES, len(footage))
        fresh = encoder.vectors(footage, start, stop)
        after = features.stillness(
            span * (stop == len(footage) and not footage.timed), encoder.kinds
        )
        vectors = np.concatenate([vectors[len(vectors) - span + 1 :], fresh, after])
        yield start, vectors


def _middle(span: range) -> int:
    return span[len(span) // 2]


def _frame_labels(
    footage: Footage, labels: list[str], delays: Sequence[int], span: int
) -> NDArray[np.intp]:
    """(delays, frames). A cut clip's action is taken to last as long as its motion."""
    if footage.timed:
        marks = np.full(len(footage), UNLABELLED)
        for example in footage.examples:
            marks[footage.positions(example)] = labels.index(example.label)
    else:
        marks = np.full(len(footage) + span, labels.index(NO_ACTION))
        first, last = np.searchsorted(
            footage.motion.cumsum(), footage.motion.sum() * np.r_[0.02, 0.98]
        )
        marks[max(first, 1) : last + 1] = labels.index(footage.examples[0].label)
    delayed: NDArray[np.intp] = marks.take(np.arange(len(marks)) - np.c_[list(delays)], mode="clip")
    delayed[:, (delayed == UNLABELLED).any(0)] = UNLABELLED
    return delayed


def _window_ends(
    footage: Sequence[Footage], marks: Sequence[NDArray[Any]], none: int, span: int, most: int
) -> list[NDArray[np.intp]]:
    """The frames at which windows are taken. If they are too many, the commonest labels lose."""
    usual = np.median([each.motion.mean() for each in footage])
    densities = []
    for each, own in zip(footage, (own[0] for own in marks), strict=True):
        edges = np.r_[0, 1 + np.flatnonzero(np.diff(own)), len(own)]
        lengths = np.diff(edges).repeat(np.diff(edges))
        density = (12 / lengths).clip(1 / 5, 1 / 2) if each.timed else (6 / lengths).clip(0, 1 / 2)
        recent = np.convolve(each.motion, np.ones(span) / span)
        still = np.pad(recent, (0, 1))[: len(own)] < _FAINT * usual
        density[own == none] *= np.where(still, 0.1, 1 if each.timed else 0.5)[own == none]
        densities.append(density * (own != UNLABELLED))
    totals = np.bincount(np.hstack([own[0] for own in marks]) + 1, np.hstack(densities))
    kept = np.minimum(_cap(totals, most) / (totals + 1e-9), 1)
    rng, ends = np.random.default_rng(0), []
    for density, own in zip(densities, marks, strict=True):
        reached = (rng.random() + np.cumsum(density * kept[own[0] + 1])).astype(int)
        ends.append(np.flatnonzero(np.diff(reached, prepend=0)))
    return ends


def _whole_examples(footage: Sequence[Footage], most: int) -> list[list[Example]]:
    """Each footage's examples. If they are too many, the commonest labels lose some, evenly."""
    usable = [[e for e in each.examples if each.positions(e)] for each in footage]
    totals = Counter(example.label for own in usable for example in own)
    cap, rng = _cap(np.array(list(totals.values())), most), np.random.default_rng(0)
    return [[e for e in own if rng.random() * totals[e.label] < cap] for own in usable]


def _cap(totals: NDArray[Any], most: int) -> float:
    """The highest limit on each total that keeps their sum within `most`."""
    ordered = np.sort(totals)
    limits = (most - ordered.cumsum() + ordered) / np.arange(len(ordered), 0, -1)
    return float(limits.max())


def _faint(vectors: NDArray[Any], labels: list[str]) -> list[float]:
    sizes, names = abs(vectors).sum(2), np.array(labels)
    medians = [np.median(sizes[:, names == x], axis=1) for x in set(labels) - set(RESERVED_LABELS)]
    if not medians:
        raise SettingError("the examples of the actions are too short to hold a frame")
    # An action in which nothing moves mustn't make noise count.
    least = np.maximum(np.min(medians, axis=0), 0.1 * np.max(medians, axis=0))
    return [float(f"{size:.4g}") for size in np.maximum(_FAINT * least, 1)]
