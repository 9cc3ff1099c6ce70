"""Classifying a whole clip: its events, and the one label that says what happened in it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import takewhile
from statistics import fmean
from typing import Protocol, runtime_checkable

from polaract.clips.frame import Frame, Frames, cropped
from polaract.clips.reader import Clip
from polaract.clips.sampling import centre_indices, even_indices, sample
from polaract.errors import ClipError
from polaract.event_rules import Rule
from polaract.pipeline.detector import ACTION_ENDED
from polaract.pipeline.familiarity import UNFAMILIAR
from polaract.pipeline.picture_check import Doubt, Fault
from polaract.pipeline.pipeline import Pipeline, Result, Rules, ZonePipeline
from polaract.pipeline.zones import MISSING_FRAMES
from polaract.polarization.boxes import Box
from polaract.polarization.layouts import Layout
from polaract.polarization.reduce import Reduced
from polaract.procedure import ProcedureLike
from polaract.recognizers.bundle import Card
from polaract.recognizers.recognizer import Recognizer
from polaract.schemas import (
    NO_ACTION,
    RESERVED_LABELS,
    UNKNOWN,
    Classification,
    Cycle,
    Event,
    Prediction,
    Scored,
)

_NEAR_START_S = 0.7
_GLIMPSED = 0.15  # The least mean score, while something moves, of an action without an event.
MOST_KEPT_BYTES = 32_000_000  # For all zones together.
_LOSSY = (
    "the clip's lossy compression distorts polarization, so the answer can't be trusted; "
    "save it without loss"
)


@runtime_checkable
class ReadsWholeClips(Protocol):
    """A model that classifies a cut clip by all its frames together, as it was validated."""

    longest_clip_s: float

    def predict_clip(self, frames: Iterable[Reduced]) -> Prediction: ...


class _ClipZone(ZonePipeline):
    """Keeps a short clip's reduced frames for its answer, so that the clip is decoded once."""

    def __init__(self, zone: ZonePipeline, name: str | None, room_bytes: int) -> None:
        super().__init__(zone.model, zone.rules, name, zone.procedure)
        self.kept: list[tuple[float, Reduced]] = []  # With their times. Empty if too many.
        self._room_bytes = room_bytes

    def update(
        self,
        frame: Reduced,
        index: int,
        time_s: float,
        doubt: Doubt | None = None,
        predict: bool = True,
        pad: bool = True,
    ) -> list[Result]:
        self._room_bytes -= frame.nbytes
        self.kept.append((time_s, frame))
        if self._room_bytes < 0:
            self.kept.clear()
        return super().update(frame, index, time_s, doubt, predict, pad)


def frames_for(card: Card, clip: Clip, masked: bool = False) -> Frames:
    """`masked` says that the clip's background is black already."""
    if card.mask == "supplied" and not (masked or clip.mask):
        raise ClipError(
            f"{clip.name or clip.path}: this model was trained on masked frames; "
            "give the clip's mask, or say `masked` if its background is black already"
        )
    source = replace(clip, mask=clip.mask if card.mask == "supplied" else None, read_ahead=True)
    return lambda: source.frames(polarized=card.polarized)


def classify(
    name: str,
    model: Recognizer,
    frames: Frames,
    zones: dict[str, Box] | None = None,
    rules: Rules = None,
    check_picture: bool = True,
    procedure: "ProcedureLike | None" = None,
) -> Classification:
    """With zones, the label is that of the zone in which an action is surest."""
    pipeline, warnings = Pipeline(model, zones, rules, check_picture, procedure), dict[str, None]()
    room_bytes = MOST_KEPT_BYTES // len(pipeline.zones)
    clip_zones = {key: _ClipZone(zone, key, room_bytes) for key, zone in pipeline.zones.items()}
    pipeline.zones.update(clip_zones)

    intervals_s, last_s = Counter[float](), 0.0

    def noted() -> Iterator[Frame]:
        nonlocal last_s
        for frame in frames():
            intervals_s[round(frame.time_s - last_s, 2)] += 1
            last_s = frame.time_s
            if frame.lossy and frame.layout is not Layout.INTENSITY and model.card.polarized:
                warnings[_LOSSY] = None
            yield frame

    timeline, events, cycles = list[Prediction](), list[Event](), list[Cycle]()
    for result in pipeline.run(noted()):
        if isinstance(result, Prediction):
            timeline.append(result)
        elif result.type == "idle" or result.phase != "end":
            continue
        elif isinstance(result, Cycle):
            cycles.append(result)
        elif not result.withdrawn:
            events.append(result)
    events.sort(key=lambda event: event.start_s)

    answers = []
    for zone_name, zone in clip_zones.items():
        box = Box.of(zones[zone_name]) if zones and zone_name else None
        own = [prediction for prediction in timeline if prediction.zone == zone_name]
        own_events = [event for event in events if event.zone == zone_name]
        answer = _agreeing(_zone_answer(zone, own, frames, box), own, own_events, zone.rules)
        answers.append(answer.model_copy(update={"zone": zone_name}))
        warnings |= dict.fromkeys(_doubts(zone, answer))
    best = max(answers, key=lambda answer: (answer.label not in RESERVED_LABELS, answer.score))
    [(usual_s, _)] = intervals_s.most_common(1)
    warnings |= dict.fromkeys([*_cut_off(events), *_too_slow(usual_s, model.card)])
    warnings |= dict.fromkeys(x.value for x in pipeline.findings_s if isinstance(x, Doubt))
    return Classification(
        **{field: getattr(best, field) for field in Scored.model_fields},
        model=name,
        seconds=round(last_s + usual_s, 3),
        events=events,
        cycles=None if procedure is None else sorted(cycles, key=lambda cycle: cycle.start_s),
        warnings=list(warnings),
        timeline=timeline if len(timeline) > len(pipeline.zones) else None,
    )


def _zone_answer(
    zone: _ClipZone,
    timeline: list[Prediction],
    frames: Frames,
    box: Box | None,
) -> Scored:
    card, (start_s, end_s) = zone.model.card, zone.longest_run_s or (0, -1)
    if not timeline and round((end_s - start_s) * card.fps) + 1 < card.fewest_frames:
        return _unclassified(zone)
    kept = [frame for time_s, frame in zone.kept if start_s <= time_s <= end_s]

    def longest_run() -> Iterator[Frame]:
        within = takewhile(lambda frame: frame.time_s <= end_s, frames())
        yield from (cropped(frame, box) for frame in within if frame.time_s >= start_s)

    model, length_s = zone.model, timeline[-1].end_s - timeline[0].start_s if timeline else 0
    if isinstance(model, ReadsWholeClips) and length_s <= model.longest_clip_s:
        read_again = (frame.reduced(card.reduction) for frame in sample(longest_run(), card.fps))
        return model.predict_clip(kept or read_again)
    if timeline and card.sampling == "sliding":
        return mean_of(timeline)
    if kept and card.sampling != "even":
        window = [kept[position] for position in centre_indices(len(kept), card.frames)]
    else:
        window = [planes for _, planes in one_window(card, longest_run)]
    stream = zone.model.stream()
    for planes in window:
        stream.update(planes)
    return stream.predict()


def _agreeing(
    answer: Scored, timeline: list[Prediction], events: list[Event], rules: dict[str, Rule]
) -> Scored:
    """Where there are events, the answer is the label of one: if need be, of the longest.

    Without events, it gives way to the windows' mean if they hardly saw its action, or saw a state.
    """
    seconds = Counter[str]()
    for event in events:
        seconds[event.label] += round(1000 * event.score * (event.end_s - event.start_s))
    if answer.label in seconds or not (events or timeline):
        return answer
    if not events:
        mean = mean_of(timeline)
        if answer.label in RESERVED_LABELS:
            return mean if mean.label in rules and rules[mean.label].state else answer
        moving = [each.scores[answer.label] for each in timeline if each.label != NO_ACTION]
        return mean if fmean(moving or [0]) < _GLIMPSED else answer
    [(label, _)] = seconds.most_common(1)
    if agreeing := [prediction for prediction in timeline if prediction.label == label]:
        return mean_of(agreeing)
    score = max(event.score for event in events if event.label == label)
    share = (1 - score) / (1 - answer.scores[label] + 1e-9)
    scores = {x: share * p for x, p in answer.scores.items()} | {label: score}
    return answer.model_copy(update={"label": label, "score": score, "scores": scores})


def _unclassified(zone: ZonePipeline) -> Scored:
    card, label = zone.model.card, UNKNOWN
    needed = f"{card.fewest_frames / card.fps:.1f} s"
    reason = f"the clip is too short to classify: the model needs at least {needed}"
    if faults := [fault.value for fault in Fault if fault.value in zone.gaps]:
        label, reason = NO_ACTION, faults[0]
    elif MISSING_FRAMES in zone.gaps:
        reason = f"the clip's frames are too far apart: the model needs {needed} without a gap"
        reason += f", at about {card.fps:g} fps"
    return Scored.of(dict.fromkeys(card.labels, 0.0) | {label: 1.0}, reason=reason)


def left_out(reason: str) -> str:
    return f"part of the clip was left out, because {reason}"


def _doubts(zone: ZonePipeline, answer: Scored) -> Iterator[str]:
    card, (start_s, end_s) = zone.model.card, zone.longest_run_s or (0, 0)
    if answer.reason:
        return
    if zone.familiarity.lost:
        yield UNFAMILIAR
    for reason in list(zone.gaps)[:-1]:
        yield left_out(reason)
    if end_s - start_s < card.window_s - 1 / card.fps:
        yield (
            f"the clip is shorter than the model's window of {card.window_s:.1f} s, "
            "so its action may be cut off"
        )


def _too_slow(usual_s: float, card: Card) -> Iterator[str]:
    if usual_s * card.fps > 1.4:
        yield (
            f"the clip has {1 / usual_s:.2g} fps and the model needs {card.fps:g}, "
            "so actions may be missed"
        )


def _cut_off(events: list[Event]) -> Iterator[str]:
    for event in events:
        if event.start_s < _NEAR_START_S:
            yield f"{event.label} may be cut off by the clip's start"
        if event.reason != ACTION_ENDED:
            yield f"{event.label} may be cut off at {event.end_s:.1f} s, where {event.reason}"


def mean_of(predictions: list[Prediction]) -> Prediction:
    """Averages the windows that had something to classify. The actor is the surest window's."""
    usable = [prediction for prediction in predictions if not prediction.reason] or predictions
    mean = Prediction.of({x: fmean(p.scores[x] for p in usable) for x in usable[0].scores})
    surest = max(usable, key=lambda prediction: prediction.scores[mean.label])
    return mean.model_copy(update={"actor": surest.actor, "reason": surest.reason})


def one_window(card: Card, frames: Frames) -> list[tuple[int, Reduced]]:
    """Fits a clip into one window in the paper's two ways: evenly, or its middle, repeated.

    Returns each frame with its number. It reads the clip twice, first to learn its length.
    """
    even = card.sampling == "even"

    def candidates() -> Iterable[Frame]:
        return frames() if even else sample(frames(), card.fps)

    chosen = (even_indices if even else centre_indices)(sum(1 for _ in candidates()), card.frames)
    reduced = {
        position: (frame.index, frame.reduced(card.reduction))
        for position, frame in enumerate(candidates())
        if position in chosen
    }
    return [reduced[position] for position in chosen]
