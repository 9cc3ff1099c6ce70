"""Labelled data sets of the simulated table scene: cut clips, or long recordings with times."""

import csv
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np

from polaract.clips.frame import Frame
from polaract.clips.recording import write_recording
from polaract.errors import SettingError
from polaract.parallel import usable_cores
from polaract.polarization.layouts import Layout
from polaract.polarization.reduce import Size
from polaract.progress import track
from polaract.sources.simulated import tasks, twins
from polaract.sources.simulated.scene import GLASS_SHARE, Scene
from polaract.sources.simulated.script import SIZE, Action, Episode, episodes

FPS = 4.5
FRAMES = 40
IDLE_FRAMES = 88
_WINDOW_S = 34 / FPS
_DISTURBED_EVERY_S = 5.0


@dataclass(frozen=True)
class SceneClip:
    """A stretch of a scene in which every 35-frame window shows one action, and only that.

    One of `none` is longer. It holds what looks most like an action: the end of one, the visit of
    an empty hand, and the start of the next. Half of those, and an eighth of the others, also have
    passers-by and changes of light.
    """

    seed: int
    action: Action
    script: list[Episode]
    start_s: float
    frames: int

    @classmethod
    def find(cls, data_seed: int, action: Action, number: int) -> "SceneClip":
        rng = np.random.default_rng([data_seed, list(Action).index(action), number])
        while True:
            seed = int(rng.integers(2**62))
            if action is Action.NONE:
                script, frames = list(islice(episodes(seed), 8)), IDLE_FRAMES
                if not (visits := [e for e in script[:-1] if e.action is action]):
                    continue
                start_s = visits[0].core_s[0] - rng.uniform(7, 10.5)
            else:
                script, frames = list(islice(episodes(seed), 4)), FRAMES
                start_s = rng.uniform(0, script[2].end_s - _WINDOW_S / 2)
            starts = (start_s, start_s + (frames - 1) / FPS - _WINDOW_S)
            if all(_clear_action(script, at, at + _WINDOW_S) is action for at in starts):
                return cls(seed, action, script, start_s, frames)

    def footage(self, scene: Scene) -> tasks.Footage:
        disturbed = self.seed // 64 % (2 if self.action is Action.NONE else 8) == 0
        end_s, every_s = self.start_s + self.frames / FPS, _DISTURBED_EVERY_S if disturbed else None
        return tasks.Footage(scene, self.script, self.start_s, end_s, every_s, self.seed)

    def moments(self) -> Iterator[tuple[float, Episode]]:
        for time_s in (self.start_s + index / FPS for index in range(self.frames)):
            yield time_s, next((e for e in self.script if time_s < e.end_s), self.script[-1])


@dataclass(frozen=True)
class Simulation:
    folder: Path
    seed: int = 0
    size: Size = SIZE
    glass_share: float = GLASS_SHARE
    rooms: str = "own"
    task: str = "table"  # Or a task of `twins`, or the name of a `tasks.Work`.

    def write(self, count: int) -> None:
        """Writes `count` examples of each label, or so many minutes of idle time."""
        if self.folder.exists() and any(self.folder.iterdir()):
            raise SettingError(f"{self.folder} is not empty; choose a new folder")
        rows: list[tuple[str, ...]] = [("path", "label", "subject")]
        if self.task in ("table", *twins.LABELS):
            labels = twins.LABELS.get(self.task, tuple(Action))
            jobs = [(label, number) for number in range(count) for label in labels]
            with get_context("spawn").Pool(usable_cores(), cv2.setNumThreads, [1]) as pool:
                rows += track(pool.imap(self._write_clip, jobs), "Simulating", len(jobs))
        else:
            rows = [(*rows[0], "start", "end"), *self._write_long(tasks.Work(self.task), count)]
        with (self.folder / "manifest.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)

    def _write_clip(self, job: tuple[str, int]) -> tuple[str, str, str]:
        label, number = job
        name = f"{label}/simulated_{self.seed}_{number:04}.mkv"
        if labels := twins.LABELS.get(self.task):
            # The papers' networks learn rooms by heart, unless each room shows every label.
            scene_key = [number] if self.task == "sorting" else [labels.index(label), number]
            rng = np.random.default_rng([self.seed, *scene_key, 1])
            frames = twins.twin(self.task, label, int(rng.integers(2**62)), self.size)
            self.save(name, frames, tasks.FPS)
        else:
            take = SceneClip.find(self.seed, Action(label), number)
            room = self._room(list(Action).index(take.action), take.seed % len(Action))
            scene = Scene(take.seed, room, self.glass_share, size=self.size)
            self.save(name, take.footage(scene).frames(FPS), FPS)
        return name, label, f"simulated_{self.seed}_{number % 10}"

    def _write_long(self, work: tasks.Work, length: int) -> list[tuple[str, ...]]:
        footage = tasks.recording(
            work, self.seed, length, self._room(0, 0), self.glass_share, self.size
        )
        name, subject = f"simulated_{work}_{self.seed}.mkv", f"simulated_{self.seed}"
        frames = track(footage.frames(), "Simulating", round(footage.end_s * tasks.FPS))
        self.save(name, frames, tasks.FPS)
        spans = footage.actions() or [(Action.NONE, 0, footage.end_s)]
        return [(name, label, subject, f"{a:.3f}", f"{b:.3f}") for label, a, b in spans]

    def _room(self, of_label: int, shuffled: int) -> int | None:
        return {"one": 0, "by-label": of_label, "shuffled": shuffled}.get(self.rooms)

    def save(self, name: str, frames: Iterable[Frame], fps: float) -> None:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        mosaics = ((frame.time_s, np.moveaxis(frame.pixels(), 2, 0)) for frame in frames)
        write_recording(self.folder / name, mosaics, fps, layout=Layout.MOSAIC)


def _clear_action(script: list[Episode], start_s: float, end_s: float) -> Action | None:
    """None for a window on the edge of an action, which has no one right label."""
    shares = [(e.share_within(start_s, end_s), Action(e.action)) for e in script]
    seen = [(share, action) for share, action in shares if share > 0.3 and action != Action.NONE]
    if not seen:
        return Action.NONE
    return seen[0][1] if len(seen) == 1 and seen[0][0] > 0.75 else None
