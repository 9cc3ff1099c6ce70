"""What was worked out from clips, kept on disk so that each is decoded once."""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from polaract.clips.reader import Clip
from polaract.errors import ClipError
from polaract.progress import track
from polaract.recognizers.session import usable_cores

C = TypeVar("C")
T = TypeVar("T")

KEPT_DAYS = 30
# Raise it with any change to how clips are read, people tracked or pretrained parts converted.
VERSION = 3


def cache_folder() -> Path:
    return Path(os.environ.get("POLARACT_CACHE") or Path.home() / ".cache" / "polaract")


def fingerprint(clip: Clip, *settings: object) -> str:
    paths = [p for top in (clip.path, clip.mask) if top for p in (top, *sorted(top.rglob("*")))]
    stamps = [(p, p.stat().st_size, p.stat().st_mtime_ns) for p in paths if p.exists()]
    return hashlib.sha256(repr((clip, stamps, settings)).encode()).hexdigest()[:32]


def cached(key: str, fill: Callable[[Path], None]) -> Path:
    """The folder that `fill` writes. It is there whole or not at all."""
    folder = cache_folder() / "clips" / f"{VERSION}-{key}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as draft:
            (Path(draft) / key).mkdir()
            fill(Path(draft) / key)
            try:
                (Path(draft) / key).rename(folder)
            except OSError:
                if not folder.exists():  # Else another run was quicker.
                    raise
    folder.touch()
    return folder


def for_each(clips: Iterable[C], work: Callable[[C], T], title: str) -> dict[C, T]:
    """Works on all cores. It goes on after a bad file, so that one error can name them all."""
    done, faults = {}, []
    pool = ThreadPoolExecutor(usable_cores())
    try:
        futures = {clip: pool.submit(work, clip) for clip in dict.fromkeys(clips)}
        for clip, future in track(futures.items(), title):
            try:
                done[clip] = future.result()
            except ClipError as error:
                faults.append(str(error))
    finally:
        pool.shutdown(cancel_futures=True)
    if faults:
        raise ClipError(
            "\n".join([f"{len(faults)} of {len(futures)} clips can't be used:", *faults])
        )
    _prune()
    return done


def _prune() -> None:
    for folder in [*cache_folder().glob("clips/*"), *cache_folder().glob("runs/*")]:
        with suppress(FileNotFoundError):  # Another run's draft.
            if time.time() - folder.stat().st_mtime > KEPT_DAYS * 86400:
                shutil.rmtree(folder, ignore_errors=True)
