"""The data folder, which one service holds at a time, and the event clips in it."""

import fcntl
import os
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from polaract.cache import unused_entries
from polaract.config import ClipsConfig
from polaract.errors import SettingError
from polaract.files import RESERVE_BYTES, make_folder, make_room
from polaract.storage.trash import Trash

DATABASE, RECORDINGS, CLIPS = "events.sqlite3", "recordings", "clips"


class DataFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.database, self.cache = path, path / DATABASE, path / "cache"
        self.recordings, self._clips = path / RECORDINGS, path / CLIPS
        self.changing = threading.RLock()  # Held to change the recordings or the trash.
        for folder in (self.recordings, self._clips):
            make_folder(folder)
        self._lock = os.open(path, os.O_RDONLY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            message = f"data: another polaract is using {path}; give each its own"
            raise SettingError(message) from None
        for unfinished in self._clips.glob(".*.part"):
            unfinished.unlink()
        self.trash = Trash(path / ".trash")

    def close(self) -> None:
        os.close(self._lock)

    def make_room(self, wanted_bytes: float) -> None:
        """Makes room for so much beside the reserve, or raises and deletes nothing."""
        with self.changing:
            make_room(self.path, wanted_bytes + RESERVE_BYTES, self.expendable())

    def expendable(self) -> Iterator[Path]:
        """What may go to make room: teaching's cache, and then the trash, each the oldest first."""
        yield from unused_entries(self.cache)
        yield from self.trash.entries()

    def event_clip(self, key: str) -> Path:
        return self._clips / f"{key}.mkv"

    def expire_event_clips(self, config: ClipsConfig) -> None:
        """Deletes those that are too old, and the oldest of those that are too many."""
        clips = []
        for path in self._clips.glob("*.mkv"):
            with suppress(FileNotFoundError):  # It has just become a recording.
                clips.append((path.stat(), path))
        total_bytes = 0
        for facts, path in sorted(clips, key=lambda clip: -clip[0].st_mtime):
            total_bytes += facts.st_size
            too_old = time.time() - facts.st_mtime > config.max_days * 86400
            if too_old or total_bytes > config.max_mb * 1e6:
                path.unlink(missing_ok=True)
