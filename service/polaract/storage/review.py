"""The clips that wait for review. Each lies in the data folder, with a file of facts beside it."""

import math
import time
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ValidationError

from polaract.answers import ReviewClip
from polaract.config import EventsConfig
from polaract.evaluation.review import groups
from polaract.files import make_folder, replacing
from polaract.schemas import EventMessage
from polaract.storage.data_folder import DataFolder

_MADE_S = 15.0
_SHARE_OF_CLIPS = 0.2  # Of `max_mb`, beside the events' own clips.


class Waiting(BaseModel):
    format_version: int = 1
    clip: ReviewClip
    usefulness: float
    signature: list[float]
    size_bytes: int = 0


class ReviewStore:
    """Any thread may use it."""

    def __init__(self, data: DataFolder) -> None:
        self._folder, self._changing = data.path / "review", data.changing
        self._waiting: dict[str, Waiting] = {}  # Replaced whole.
        self._most = 0
        make_folder(self._folder)
        for file in self._folder.glob("*.json"):
            with suppress(ValidationError, FileNotFoundError):
                self.path(file.stem).stat()
                self._waiting[file.stem] = Waiting.model_validate_json(file.read_bytes())
        for file in self._folder.iterdir():
            if file.stem not in self._waiting:  # A kill has left it.
                file.unlink()

    def __len__(self) -> int:
        return len(self._waiting)

    def path(self, id: str) -> Path:
        return self._folder / f"{id}.mkv"

    def get(self, id: str) -> ReviewClip | None:
        return found.clip if (found := self._waiting.get(id)) else None

    def wants(self, usefulness: float) -> bool:
        """Whether such a clip would be kept, and so is worth writing."""
        useful = [each.usefulness for each in self._waiting.values()]
        return len(useful) < self._most or (self._most > 0 and usefulness > min(useful))

    def add(self, new: Waiting) -> None:
        """Call it once the clip has been written to its `path`."""
        with self._changing:
            new.size_bytes = (path := self.path(new.clip.id)).stat().st_size
            with replacing(path.with_suffix(".json")) as draft:
                draft.write_text(new.model_dump_json(), "utf-8")
            self._waiting = self._waiting | {new.clip.id: new}

    def remove(self, id: str) -> None:
        with self._changing:
            self._waiting = {key: each for key, each in self._waiting.items() if key != id}
            for file in (self.path(id).with_suffix(".json"), self.path(id)):
                file.unlink(missing_ok=True)

    def erase_clips_of(self, event: EventMessage) -> None:
        """Erases its camera's clips that may show the event. They are made a few seconds late."""
        for each in self._waiting.values():
            after_s = (each.clip.made - (event.end or event.start)).total_seconds()
            if (
                each.clip.camera == event.camera
                and event.start < each.clip.made
                and after_s < _MADE_S
            ):
                self.remove(each.clip.id)

    def in_order(self) -> list[ReviewClip]:
        ranked = [group for _, group in sorted(self._ranked(), key=lambda pair: pair[0])]
        numbered = ((number, each.clip) for number, group in enumerate(ranked) for each in group)
        return [clip.model_copy(update={"group": number}) for number, clip in numbered]

    def expire(self, events: EventsConfig) -> None:
        """Deletes those that are too old, and the last in order of those that are too many."""
        config = events.clips
        days = min(config.max_days, events.max_days or math.inf)
        self._most, room = config.to_review * config.keep, _SHARE_OF_CLIPS * config.max_mb * 1e6
        used = Counter[str]()
        with self._changing:
            for clip in self.in_order():
                used.update(clips=1, bytes=self._waiting[clip.id].size_bytes)
                too_old = time.time() - clip.made.timestamp() > days * 86400
                if too_old or used["clips"] > self._most or used["bytes"] > room:
                    self.remove(clip.id)

    def _ranked(self) -> list[tuple[tuple[int, float], list[Waiting]]]:
        """The zones take turns, so that a busy one crowds no other out."""
        by_zone = defaultdict[object, list[Waiting]](list)
        for each in self._waiting.values():
            by_zone[each.clip.camera, each.clip.zone, len(each.signature)].append(each)
        return [
            ((turn, -own[group[0]].usefulness), [own[index] for index in group])
            for own in by_zone.values()
            for turn, group in enumerate(
                groups([x.usefulness for x in own], np.array([x.signature for x in own]))
            )
        ]
