"""People's tracks and poses, cached so that a second run skips the pretrained networks."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from polaract.clips.sampling import runs
from polaract.errors import ClipError
from polaract.learning.cache import cached, fingerprint, for_each, keep_reserve
from polaract.learning.examples import Example, Recording, SpanReader, by_recording
from polaract.pipeline.classify import Frames, frames_for
from polaract.recognizers.actar.actor import Tracklet, ranked_tracks
from polaract.recognizers.actar.encoding import MIRRORED_JOINTS
from polaract.recognizers.actar.evidence import Method
from polaract.recognizers.actar.people import (
    Person,
    PersonTracker,
    PoseModels,
    TrackedFrame,
    Tracking,
)
from polaract.recognizers.actar.picture import grey_of
from polaract.recognizers.bundle import Card


@dataclass(frozen=True)
class Tracks:
    """Frames at the model's rate, with the people in them."""

    frames: list[TrackedFrame]
    times_s: NDArray[np.float64]


class TrackCache:
    def __init__(self, pose_models: PoseModels, card: Card) -> None:
        self._pose_models, self._card = pose_models, card
        self._method = Method(**card.method)
        tracking = self._method.model_dump(include={*Tracking.model_fields, "int8_detector"})
        graphs = [part["sha256"] for name, part in card.parts.items() if name.endswith(".onnx")]
        self._settings = (graphs, card.size, card.fps, card.frames, tracking)

    def folders(self, examples: list[Example]) -> dict[Example, Path]:
        """Where each example's tracks are. Timed examples share those of their whole recording."""
        recordings = by_recording(examples)

        def tracked(recording: Recording) -> dict[Example, Path]:
            reader = SpanReader(frames_for(self._card, recording.clip))
            parts = {e: Example(recording, "") if e.timed else e for e in recordings[recording]}
            found = {part: self._folder(part, reader) for part in dict.fromkeys(parts.values())}
            return {example: found[part] for example, part in parts.items()}

        done = for_each(recordings, tracked, "Tracking people").values()
        return {example: folder for some in done for example, folder in some.items()}

    def _folder(self, part: Example, reader: SpanReader) -> Path:
        place = part.recording.box, part.start_s, part.end_s
        key = fingerprint(part.clip, *place, *self._settings)
        return cached(key, lambda draft: self._track(part.name, reader.frames(part), draft))

    def _track(self, name: str, frames: Frames, folder: Path) -> None:
        """Poses are kept of whoever is the key actor of any window, and of the runner-up."""
        card, times_s, posed = self._card, [], []
        people: list[dict[int, Person]] = []
        with (folder / "pictures").open("wb") as file:
            for run in runs(frames(), card.fps):
                person_tracker = PersonTracker(self._pose_models, self._method)
                window: list[TrackedFrame] = []
                for frame in run:
                    keep_reserve()
                    moment = person_tracker.update(grey_of(frame.reduced(card.reduction)))
                    file.write(moment.picture.tobytes())
                    people.append(moment.people)
                    times_s.append(frame.time_s)
                    posed.append(moment.posed)
                    window = [*window, moment][-card.frames :]
                    for track in ranked_tracks(window)[:2]:
                        Tracklet.of(window, track, self._pose_models.pose_of)
        if not times_s:
            raise ClipError(f"{name} holds no frame")
        no_pose = np.full(51, np.nan)
        rows = [
            [place, track, *p.box, p.motion, *(no_pose if p.pose is None else p.pose.flat)]
            for place, present in enumerate(people)
            for track, p in present.items()
        ]
        shape = moment.picture.shape
        np.savez(folder / "people.npz", rows=rows, shape=shape, times_s=times_s, posed=posed)


def read_tracks(folder: Path) -> Tracks:
    with np.load(folder / "people.npz") as saved:
        pictures = np.memmap(folder / "pictures", np.uint8, "r").reshape(-1, *saved["shape"])
        frames = [
            TrackedFrame(np.asarray(picture), {}, posed)
            for picture, posed in zip(pictures, saved["posed"].tolist(), strict=True)
        ]
        for row in saved["rows"]:
            pose = None if np.isnan(row[7]) else row[7:].reshape(17, 3)
            frames[int(row[0])].people[int(row[1])] = Person(row[2:6], row[6], pose)
        return Tracks(frames, saved["times_s"])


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
