"""The files in the data folder: labelled recordings, which stay, and event clips, which expire."""

import fcntl
import os
import shutil
import time
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

from polaract.clips.names import folder_of_label, holds_pixels, label_of_folder
from polaract.config import ClipsConfig
from polaract.errors import SettingError, StorageError

RESERVE_BYTES = 500_000_000


class Library:
    def __init__(self, data: Path) -> None:
        self.recordings, self._clips = data / "recordings", data / "clips"
        for folder in (self.recordings, self._clips):
            folder.mkdir(parents=True, exist_ok=True)
        self._lock = os.open(data, os.O_RDONLY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise SettingError(
                f"data: another polaract is using {data}; give each its own"
            ) from None
        for unfinished in (*self.recordings.glob("*/.*.part"), *self._clips.glob(".*.part")):
            unfinished.unlink()

    def close(self) -> None:
        os.close(self._lock)

    def check_room(self, wanted_bytes: float) -> None:
        """The reserve keeps room for the events."""
        free = shutil.disk_usage(self.recordings).free
        if free < wanted_bytes + RESERVE_BYTES:
            needed_mb = (wanted_bytes + RESERVE_BYTES) / 1e6
            raise StorageError(f"the disk is too full: {free / 1e6:.0f} MB free of {needed_mb:.0f}")

    def new_recording(self, label: str, camera: str) -> Path:
        stamp = datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ")
        return self._folder(label) / f"{stamp}_{camera}_{uuid4().hex[:6]}.mkv"

    def listing(self) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for path in sorted(self.recordings.glob("*/*")):
            if holds_pixels(str(path.relative_to(self.recordings))):
                found.setdefault(label_of_folder(path.parent.name), []).append(path)
        return found

    def event_clip(self, key: str) -> Path:
        return self._clips / f"{key}.mkv"

    def find_event_clip(self, key: str) -> Path | None:
        clip = self.event_clip(key)
        return clip if clip.exists() else next(self.recordings.glob(f"*/event_{key}.mkv"), None)

    def label_event_clip(self, clip: Path, key: str, label: str) -> None:
        """It moves among the recordings, where nothing expires."""
        shutil.move(clip, self._folder(label) / f"event_{key}.mkv")

    def expire_event_clips(self, config: ClipsConfig) -> None:
        clips = sorted(
            ((p.stat(), p) for p in self._clips.glob("*.mkv")), key=lambda x: -x[0].st_mtime
        )
        total_bytes = 0
        for facts, path in clips:
            total_bytes += facts.st_size
            too_old = time.time() - facts.st_mtime > config.max_days * 86400
            if too_old or total_bytes > config.max_mb * 1e6:
                path.unlink(missing_ok=True)

    def _folder(self, label: str) -> Path:
        """Walk and walk are one label, as they are to the trainer."""
        name = folder_of_label(label)
        same = (p for p in self.recordings.iterdir() if p.name.casefold() == name.casefold())
        folder = next(same, self.recordings / ("none" if name.lower() == "none" else name))
        folder.mkdir(exist_ok=True)
        return folder
