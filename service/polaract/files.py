"""Files that outlast a power cut, telling one file from another, and room on a disk."""

import hashlib
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import TypeAlias
from uuid import uuid4

from polaract.errors import StorageError

RESERVE_BYTES = 500_000_000  # Recordings, uploads and caches leave this much free, for events.

Stamp: TypeAlias = tuple[int, int, int]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a hidden file to write. Once it is on the disk, it takes the place of `path`."""
    draft = path.with_name(f".{uuid4().hex}.draft")
    try:
        yield draft
        sync(draft)
        draft.replace(path)
        sync(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def sync(*paths: Path) -> None:
    """Waits until these are on the disk. A file's name is there only once its folder is."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def make_folder(folder: Path) -> None:
    """Makes it and its parents, and waits until they are on the disk."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync(folder.parent)


def files_in(path: Path) -> list[Path]:
    """All files under a folder, in order, or else the file itself."""
    return [each for each in (path, *sorted(path.rglob("*"))) if each.is_file()]


def stamp(file: Path) -> Stamp:
    """Changes when the file does or another takes its place, even one of equal size and date."""
    facts = file.stat()
    return facts.st_ino, facts.st_size, facts.st_ctime_ns


def checksum(path: Path) -> str:
    """The SHA-256 of a file, or of a folder's files with their names."""
    if not path.is_dir():
        # The file system's clock is coarse, so a stamp that is fresh could come again.
        fresh = abs(time.time_ns() - (own := stamp(path))[-1]) < 1e9
        return (_checksum.__wrapped__ if fresh else _checksum)(path, own)
    parts = [(file.relative_to(path).parts, checksum(file)) for file in files_in(path)]
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


@lru_cache(maxsize=4096)
def _checksum(path: Path, _stamp: Stamp) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def size_bytes(path: Path) -> int:
    """Of a file or a folder. It is 0 for one that is being deleted."""
    with suppress(FileNotFoundError):
        return sum(file.stat().st_size for file in files_in(path))
    return 0


def remove(path: Path) -> None:
    """Deletes a file or a folder, if it is there. A kill leaves no part of it under its name."""
    with suppress(FileNotFoundError):
        if path.is_symlink() or not path.is_dir():
            path.unlink()
        else:
            shutil.rmtree(path.rename(path.with_name(f".{uuid4().hex}.draft")), ignore_errors=True)


def free_bytes(folder: Path) -> int:
    return shutil.disk_usage(folder).free


def room_from(folder: Path, needed_bytes: float, expendable: Iterable[Path] = ()) -> list[Path]:
    """Returns the first of `expendable` that must go for so much of the folder's disk to be free.

    It raises if all of them would not be enough.
    """
    free, chosen, candidates = free_bytes(folder), [], iter(expendable)
    lacking = needed_bytes - free
    while lacking > 0:
        if (path := next(candidates, None)) is None:
            raise StorageError(
                f"the disk is too full: {free / 1e6:.0f} MB are free, "
                f"of {needed_bytes / 1e6:.0f} needed"
            )
        chosen.append(path)
        lacking -= size_bytes(path)
    return chosen


def make_room(folder: Path, needed_bytes: float, expendable: Iterable[Path] = ()) -> None:
    """Deletes what `room_from` returns, and so nothing in vain."""
    for path in room_from(folder, needed_bytes, expendable):
        remove(path)
