"""People's tracks and poses, cached so that a second run skips the pretrained networks."""

from collections import deque
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from polaract.clips.frame import Frame
from polaract.labels.examples import Example
from polaract.recognizers.actar.actor import Tracklet, ranked_tracks
from polaract.recognizers.actar.encoding import MIRRORED_JOINTS
from polaract.recognizers.actar.people import (
    Person,
    PersonTracker,
    PoseModels,
    TrackedFrame,
    Tracking,
)
from polaract.recognizers.actar.picture import grey_of
from polaract.recognizers.bundle import Card
from polaract.training.cache import DescribedClip, Description, described


def tracked_clips(examples: list[Example], models: PoseModels, card: Card) -> list[DescribedClip]:
    tracking = Tracking(**{key: card.method[key] for key in Tracking.model_fields})
    graphs = [part["sha256"] for name, part in card.parts.items() if name.endswith(".onnx")]
    settings = graphs, card.size, card.frames, tracking, card.method["int8_detector"]
    writer = partial(_TrackWriter, models, tracking, card)
    return described(examples, Description("Tracking people", writer, settings, card.fps))


class _TrackWriter:
    """Poses are kept of whoever is the key actor of any window, and of the runner-up."""

    def __init__(self, models: PoseModels, tracking: Tracking, card: Card, folder: Path) -> None:
        self._models, self._tracker = models, PersonTracker(models, tracking)
        self._reduction, self._folder = card.reduction, folder
        self._window = deque[TrackedFrame](maxlen=card.frames)
        self._people, self._posed = list[dict[int, Person]](), list[bool]()

    def add(self, frame: Frame) -> None:
        self._window.append(new := self._tracker.update(grey_of(frame.reduced(self._reduction))))
        with (self._folder / "pictures").open("ab") as file:
            file.write(new.picture.tobytes())
        self._people.append(new.people)
        self._posed.append(new.posed)
        for track in ranked_tracks(self._window)[:2]:
            Tracklet.of(self._window, track, self._models.pose_of)

    def close(self) -> None:
        rows = [
            [place, track, *p.box, p.motion, *([np.nan] * 51 if p.pose is None else p.pose.flat)]
            for place, present in enumerate(self._people)
            for track, p in present.items()
        ]
        shape = self._window[-1].picture.shape
        np.savez(self._folder / "people.npz", rows=rows, shape=shape, posed=self._posed)


def read_tracks(folder: Path) -> list[TrackedFrame]:
    with np.load(folder / "people.npz") as saved:
        pictures = np.memmap(folder / "pictures", np.uint8, "r").reshape(-1, *saved["shape"])
        frames = [
            TrackedFrame(np.asarray(picture), {}, posed)
            for picture, posed in zip(pictures, saved["posed"].tolist(), strict=True)
        ]
        for row in saved["rows"]:
            pose = None if np.isnan(row[7]) else row[7:].reshape(17, 3)
            frames[int(row[0])].people[int(row[1])] = Person(row[2:6], row[6], pose)
        return frames


def mirrored(moment: TrackedFrame) -> TrackedFrame:
    width = moment.picture.shape[1]

    def flipped(person: Person) -> Person:
        box = person.box[[2, 1, 0, 3]] * (-1, 1, -1, 1) + (width, 0, width, 0)
        pose = (
            None
            if person.pose is None
            else person.pose[MIRRORED_JOINTS] * (-1, 1, 1) + (width, 0, 0)
        )
        return replace(person, box=box, pose=pose)

    people = {track: flipped(person) for track, person in moment.people.items()}
    return TrackedFrame(np.ascontiguousarray(moment.picture[:, ::-1]), people, moment.posed)
