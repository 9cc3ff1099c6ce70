"""A bounded folder of what was worked out from clips, so that each is decoded once."""

import fcntl
import math
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from polaract.errors import StorageError
from polaract.files import RESERVE_BYTES, free_bytes, make_room, remove, size_bytes

KEPT_DAYS, MOST_BYTES = 30, 20_000_000_000
# Raise it with any change to how clips are read, described or augmented, or parts converted.
VERSION = 8

_IN_FLIGHT_BYTES = 100_000_000  # What may yet be written after a look at the disk.


def cache_folder() -> Path:
    return Path(os.environ.get("POLARACT_CACHE") or Path.home() / ".cache" / "polaract")


@contextmanager
def in_use() -> Iterator[None]:
    """No process evicts what is used within this. At its end the cache is cut to its bounds."""
    (users := cache_folder() / "users").mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.NamedTemporaryFile(dir=users) as marker:
            fcntl.flock(marker, fcntl.LOCK_SH)
            yield
    finally:
        _trim()


def cached(key: str, fill: Callable[[Path], None]) -> Path:
    """The folder that `fill` writes. It is there whole or not at all.

    A `fill` that writes much calls `keep_reserve` as it goes.
    """
    folder = cache_folder() / "clips" / f"{VERSION}-{key}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        keep_reserve()
        with tempfile.TemporaryDirectory(".draft", dir=folder.parent) as draft:
            (Path(draft) / key).mkdir()
            fill(Path(draft) / key)
            try:
                (Path(draft) / key).rename(folder)
            except OSError:
                if not folder.exists():  # Else another run was quicker.
                    raise
    folder.touch()
    return folder


def keep_reserve() -> None:
    """Evicts what no run uses if the disk is short of room, and raises if that is not enough."""
    folder = cache_folder()
    try:
        make_room(folder, RESERVE_BYTES + _IN_FLIGHT_BYTES, unused_entries(folder))
    except StorageError as error:
        advice = "make room, or set POLARACT_CACHE to a folder on another disk"
        raise StorageError(f"the cache in {folder} can't grow, as {error}; {advice}") from error


def unused_entries(folder: Path) -> Iterator[Path]:
    """Those that no run has used since it began, the longest unused first."""
    since_s = min(map(_running_since_s, folder.glob("users/*")), default=math.inf)
    entries = sorted((_used_s(entry), entry) for entry in folder.glob("clips/*"))
    yield from (entry for used_s, entry in entries if used_s < since_s)


def _running_since_s(marker: Path) -> float:
    """A run holds a lock on its marker, which the kernel ends if the run is killed."""
    try:
        with marker.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return _used_s(marker)
    except FileNotFoundError:
        pass
    return math.inf


def _used_s(path: Path) -> float:
    with suppress(FileNotFoundError):  # Another run's draft.
        return path.stat().st_mtime
    return math.inf


def _trim() -> None:
    """At rest it leaves twice the reserve free, so that takes and event clips have room."""
    folder, oldest_s = cache_folder(), time.time() - KEPT_DAYS * 86400
    excess = max(size_bytes(folder / "clips") - MOST_BYTES, 2 * RESERVE_BYTES - free_bytes(folder))
    for entry in unused_entries(folder):
        if excess > 0 or entry.suffix == ".draft" or _used_s(entry) < oldest_s:
            excess -= size_bytes(entry)
            remove(entry)
    for path in [*folder.glob("runs/*"), *folder.glob("users/*")]:
        if _used_s(path) < oldest_s:
            remove(path)
