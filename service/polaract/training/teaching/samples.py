"""What the heads learn from: whole examples, and windows along the clips."""

from collections import Counter
from collections.abc import Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polaract.errors import SettingError
from polaract.features.extractor import Block
from polaract.features.pooling import Normaliser, columns, window_weights
from polaract.features.union import FeatureUnion
from polaract.labels.examples import Example
from polaract.parallel import usable_cores
from polaract.schemas import NO_ACTION, RESERVED_LABELS
from polaract.training.ridge import MOST_SAMPLES, Origin, Samples
from polaract.training.teaching.describing import FeatureClip
from polaract.training.teaching.timing import Timing
from polaract.training.windows import windows_of

UNLABELLED = -1

_MOST_BYTES = 650e6  # Of one head's samples.
_MOST_THREADS, _MOVING_FRAMES = 4, 600
_FAINT = 0.05  # Of the vector of the action that moves least.


@dataclass(frozen=True)
class TrainingSet:
    clips: Samples
    windows: Samples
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
    clips: Sequence[FeatureClip], union: FeatureUnion, labels: list[str], timing: Timing
) -> TrainingSet:
    """Encodes the clips once. With a delay, a window has the label of so many frames ago."""
    weights, none = window_weights(timing.windows), labels.index(NO_ACTION)
    blocks = dict(zip(union.blocks, columns(union.blocks, 1), strict=True))
    width, span = union.length + len(blocks), weights.shape[1]
    marks = [_frame_labels(each, labels, timing, span) for each in clips]
    most = min(MOST_SAMPLES, int(_MOST_BYTES / (4 * len(weights) * width)))
    ends, whole = _window_ends(clips, marks, none, span, most), _whole_examples(clips, most // 3)

    of_windows = np.zeros((sum(map(len, ends)) + 1, len(weights), width), np.float32)
    of_clips = np.zeros((sum(map(len, whole)) + 1, 2, width), np.float32)
    with ThreadPoolExecutor(min(usable_cores(), _MOST_THREADS)) as pool:
        slots = (
            _slots(x[..., : union.length], y) for x, y in ((of_windows, ends), (of_clips, whole))
        )
        list(pool.map(partial(_fill, union, weights), clips, ends, whole, *slots))

    clip_origins = [
        Origin(e, each.times_s[(own := each.positions(e))[len(own) // 2]], each.augmented)
        for each, examples in zip(clips, whole, strict=True)
        for e in examples
    ]
    names = [origin.example.label for origin in clip_origins]
    floors = _norm_floors(of_clips[:-1, 0], union.blocks, names)
    normalised = Normaliser(union.blocks, list(floors.values()))
    for vectors in (*of_windows, *of_clips):
        vectors[:] = normalised(vectors[:, : union.length])
    origins = [
        Origin(each.examples[0], time_s, each.augmented)
        for each, at in zip(clips, ends, strict=True)
        for time_s in each.times_s.take(at, mode="clip")
    ]
    targets = [own[:, at] for own, at in zip(marks, ends, strict=True)]
    targets.append(np.full((len(timing.delays), 1), none))
    return TrainingSet(
        Samples(
            of_clips, blocks, labels, np.array([[*map(labels.index, names), none]]), clip_origins
        ),
        Samples(of_windows, blocks, labels, np.hstack(targets), origins),
        floors,
    )


def _slots(vectors: NDArray[Any], groups: Sequence[Sized]) -> list[NDArray[Any]]:
    """For each group, a view of its samples' vectors."""
    return np.split(vectors, np.cumsum([len(group) for group in groups]))[:-1]


def _fill(
    union: FeatureUnion,
    weights: NDArray[Any],
    clip: FeatureClip,
    ends: NDArray[np.intp],
    examples: list[Example],
    of_windows: NDArray[Any],
    of_clips: NDArray[Any],
) -> None:
    span, sums = weights.shape[1], [(clip.positions(e), union.clip_sum()) for e in examples]
    for start, vectors in clip.chunks(union, span):
        fresh = vectors[span - 1 :]
        for index in np.flatnonzero((ends >= start) & (ends < start + len(fresh))).tolist():
            of_windows[index] = weights @ vectors[ends[index] - start :][:span]
        for frames, total in sums:
            a, b = max(frames.start, start), min(frames.stop + union.lag, start + len(fresh))
            if a < b:
                total.add(fresh[a - start : b - start], clip.motion[a:b])
    for index, (_, total) in enumerate(sums):
        of_clips[index] = total.vectors()


def _frame_labels(
    clip: FeatureClip, labels: list[str], timing: Timing, span: int
) -> NDArray[np.intp]:
    """(delays, frames). A cut clip's action is taken to last as long as its motion."""
    if clip.timed:
        marks = np.full(len(clip), UNLABELLED)
        for windows in windows_of([clip], clip.examples, 0, timing.fps):
            marks[windows.ends] = labels.index(windows.example.label)
    else:
        marks = np.full(len(clip.motion) + span, labels.index(NO_ACTION))
        first, last = np.searchsorted(clip.motion.cumsum(), clip.motion.sum() * np.r_[0.02, 0.98])
        marks[max(first, 1) : last + 1] = labels.index(clip.examples[0].label)
    delayed: NDArray[np.intp] = marks.take(
        np.arange(len(marks)) - np.c_[timing.delays], mode="clip"
    )
    delayed[:, (delayed == UNLABELLED).any(0)] = UNLABELLED
    return delayed


def _window_ends(
    clips: Sequence[FeatureClip], marks: Sequence[NDArray[Any]], none: int, span: int, most: int
) -> list[NDArray[np.intp]]:
    """The frames at which windows are taken. If they are too many, the commonest labels lose."""
    usual = np.median([each.motion.mean() for each in clips])
    densities = []
    for each, own in zip(clips, (own[0] for own in marks), strict=True):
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


def _whole_examples(clips: Sequence[FeatureClip], most: int) -> list[list[Example]]:
    """Each clip's examples. If they are too many, the commonest labels lose some, evenly."""
    usable = [[e for e in each.examples if each.positions(e)] for each in clips]
    totals = Counter(example.label for own in usable for example in own)
    cap, rng = _cap(np.array(list(totals.values())), most), np.random.default_rng(0)
    return [[e for e in own if rng.random() * totals[e.label] < cap] for own in usable]


def _cap(totals: NDArray[Any], most: int) -> float:
    """The highest limit on each total that keeps their sum within `most`."""
    ordered = np.sort(totals)
    limits = (most - ordered.cumsum() + ordered) / np.arange(len(ordered), 0, -1)
    return float(limits.max())


def _norm_floors(vectors: NDArray[Any], blocks: list[Block], labels: list[str]) -> dict[str, float]:
    sizes, names = np.array([abs(vectors[:, x]).sum(1) for x in columns(blocks)]), np.array(labels)
    medians = [np.median(sizes[:, names == x], axis=1) for x in set(labels) - set(RESERVED_LABELS)]
    if not medians:
        raise SettingError("the examples of the actions are too short to hold a frame")
    # An action in which nothing moves mustn't make noise count.
    least = np.maximum(np.min(medians, axis=0), 0.1 * np.max(medians, axis=0))
    floors = np.maximum(_FAINT * least, 1)
    return {block.name: float(f"{x:.4g}") for block, x in zip(blocks, floors, strict=True)}
