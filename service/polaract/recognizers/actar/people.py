"""From pictures to tracked people. Each frame is looked at once, however many windows hold it."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from polaract.recognizers.actar.changes import Changes
from polaract.recognizers.actar.detector import MAX_PEOPLE, Detector
from polaract.recognizers.actar.flow import Field, Flow
from polaract.recognizers.actar.picture import Box, Grey
from polaract.recognizers.actar.poses import Pose, pose_model
from polaract.recognizers.actar.tracker import ByteTrack, Track
from polaract.session import Device, Session
from polaract.settings import Count, Settings

DETECTOR_GRAPH, POSE_GRAPH, FLOW_GRAPH = "detector.onnx", "pose.onnx", "flow.onnx"

_PATIENCE_FRAMES = 10
# How far the flow may carry a box, in its widths. A new one may hold only part of who came in.
_FIRST_TRAVEL, _TRAVEL = 0.7, 3


class Tracking(Settings):
    """How often the costly stages run, in frames. The defaults are those of a card without them."""

    detect_every: Count = 3
    refresh_every: Count | None = None
    pose_every: Count = 1
    coarse_flow: bool = False


@dataclass
class Person:
    box: Box
    motion: float
    pose: Pose | None = None  # Estimated when it is first needed.


@dataclass(frozen=True)
class TrackedFrame:
    picture: Grey
    people: dict[int, Person] = field(default_factory=dict)
    posed: bool = True  # Whether it is one of the frames in which an actor's pose is read.


class PoseModels:
    """The pretrained networks, which all of a model's streams share."""

    def __init__(self, folder: Path, device: Device) -> None:
        self.detect = Detector(session := Session(folder / DETECTOR_GRAPH, device))
        self.pose = pose_model(Session(folder / POSE_GRAPH, device))
        own_flow = (folder / FLOW_GRAPH).exists()
        self.flow = Flow(Session(folder / FLOW_GRAPH, device) if own_flow else None)
        self.device = session.device

    def pose_of(self, frame: TrackedFrame, track: int) -> Pose:
        person = frame.people[track]
        if person.pose is None:
            person.pose = self.pose(frame.picture, person.box)
        return person.pose


class PersonTracker:
    """Detects on every `detect_every`-th frame. In between, boxes follow the flow.

    With `refresh_every`, a detection is put off for up to so many frames, while the tracks explain
    all that moves. A still scene is then detected once, and its frames share one picture and one
    `people`, so that nothing is worked out twice.
    """

    def __init__(self, pose_models: PoseModels, settings: Tracking) -> None:
        self._pose_models, self._settings = pose_models, settings
        self._tracker = ByteTrack(patience=max(_PATIENCE_FRAMES // settings.detect_every, 1))
        self._changes = Changes()
        self._count = self._detected_at = 0
        self._detected: Grey | None = None
        self._last: TrackedFrame | None = None
        self._moved = True

    def update(self, picture: Grey) -> TrackedFrame:
        last, settings, flow = self._last, self._settings, None
        moved = not settings.refresh_every or self._changes.update(picture)
        if last and not moved:
            picture = last.picture
        elif last and last.picture.shape == picture.shape and self._tracker.tracks:
            flow = self._pose_models.flow(last.picture, picture, settings.coarse_flow)
            for track in self._tracker.tracks:
                self._carry(track, flow)
        if detects := not last or self._detection_is_due(picture):
            self._tracker.update(self._pose_models.detect(picture))
            self._detected, self._detected_at = picture, self._count
            self._changes.dismiss(self._boxes())

        rests = not (moved or self._moved or detects)
        people = last.people if last and rests else self._people(picture, flow)
        self._last = TrackedFrame(picture, people, self._count % settings.pose_every == 0)
        self._moved, self._count = moved, self._count + 1
        return self._last

    def _carry(self, track: Track, flow: Field) -> None:
        shift = flow.shift(track.box)
        if self._settings.refresh_every:
            shift, lost = self._changes.follow(track.box, shift)
            track.travel += np.inf if lost else np.hypot(*shift)
        track.shift(*shift)

    def _detection_is_due(self, picture: Grey) -> bool:
        waited, settings = self._count - self._detected_at, self._settings
        if waited < settings.detect_every or not settings.refresh_every:
            return waited >= settings.detect_every
        return picture is not self._detected and (
            waited >= settings.refresh_every
            or any(map(_is_doubtful, self._in_view(picture)))
            or self._changes.has_news(self._boxes())
        )

    def _in_view(self, picture: Grey) -> list[Track]:
        """The tracks of which more than half is in the picture."""
        tracks = sorted(self._tracker.tracks, key=lambda track: track.misses)[:MAX_PEOPLE]
        return [t for t in tracks if _area(_within(t.box, picture)) > _area(t.box) / 2]

    def _boxes(self) -> list[Box]:
        return [track.box for track in self._tracker.tracks if not track.misses]

    def _people(self, picture: Grey, flow: Field | None) -> dict[int, Person]:
        boxes = {t.id: _within(t.box, picture) for t in self._in_view(picture) if not t.misses}
        return {track: Person(box, flow.amount(box) if flow else 0) for track, box in boxes.items()}


def _is_doubtful(track: Track) -> bool:
    """Whether the last detection missed it, or it has since been lost or carried far."""
    allowed = (_FIRST_TRAVEL if track.hits == 1 else _TRAVEL) * (track.box[2] - track.box[0])
    return bool(track.misses or track.travel > allowed)


def _within(box: Box, picture: Grey) -> Box:
    return np.asarray(box.clip(0, picture.shape[::-1] * 2))


def _area(box: Box) -> float:
    return float(np.prod(box[2:] - box[:2]))
