"""A labelled data set of the simulated table scene."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np

from polaract.clips.recording import write_recording
from polaract.errors import SettingError
from polaract.polarization.layouts import Planes
from polaract.polarization.reduce import Size
from polaract.progress import track
from polaract.recognizers.session import usable_cores
from polaract.sources.simulated.scene import GLASS_SHARE, Scene
from polaract.sources.simulated.script import SIZE, Action, Episode, episodes

FPS = 4.5
FRAMES = 40
IDLE_FRAMES = 88
_WINDOW_S = 34 / FPS


@dataclass(frozen=True)
class Take:
    """A stretch of a scene in which every 35-frame window shows one action, and only that.

    One of `none` is longer. It holds what looks most like an action: the end of one, the visit of
    an empty hand, and the start of the next.
    """

    seed: int
    action: Action
    script: list[Episode]
    start_s: float
    frames: int

    @classmethod
    def find(cls, data_seed: int, action: Action, number: int) -> "Take":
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

    def write(self, clips_per_label: int) -> None:
        if self.folder.exists() and any(self.folder.iterdir()):
            raise SettingError(f"{self.folder} is not empty; choose a new folder")
        jobs = [(action, number) for number in range(clips_per_label) for action in Action]
        with get_context("spawn").Pool(usable_cores(), cv2.setNumThreads, [1]) as pool:
            rows = list(track(pool.imap(self._write_clip, jobs), "Simulating", len(jobs)))
        with (self.folder / "manifest.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("path", "label", "subject"), *rows])

    def _write_clip(self, job: tuple[Action, int]) -> tuple[str, str, str]:
        action, number = job
        take, actions = Take.find(self.seed, action, number), list(Action)
        room = {"by-label": actions.index(action), "shuffled": take.seed % len(actions)}
        scene = Scene(take.seed, room.get(self.rooms), self.glass_share)
        name = f"{action}/simulated_{self.seed}_{number:04}.mkv"
        (self.folder / action).mkdir(parents=True, exist_ok=True)
        frames = ((at, self._resized(scene.render(episode, at))) for at, episode in take.moments())
        write_recording(self.folder / name, frames, FPS)
        return name, action, f"simulated_{self.seed}_{number % 10}"

    def _resized(self, planes: Planes) -> Planes:
        return np.stack([cv2.resize(p, self.size, interpolation=cv2.INTER_AREA) for p in planes])


def _clear_action(script: list[Episode], start_s: float, end_s: float) -> Action | None:
    """None for a window on the edge of an action, which has no one right label."""
    shares = [(e.share_within(start_s, end_s), e.action) for e in script if e.action != Action.NONE]
    seen = [(share, action) for share, action in shares if share > 0.3]
    if not seen:
        return Action.NONE
    return seen[0][1] if len(seen) == 1 and seen[0][0] > 0.75 else None
