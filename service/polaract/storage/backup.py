"""Copying the data folder and the models, while a service may be changing them."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from polaract.errors import SettingError, StorageError
from polaract.files import RESERVE_BYTES, Stamp, make_folder, make_room, stamp, sync
from polaract.storage.data_folder import CLIPS, DATABASE, RECORDINGS

_MOST_PASSES = 50


def back_up(data: Path, models: Path, out: Path) -> None:
    """Writes `out/data` and `out/models`, whole or not at all. The trash and cache are left out."""
    if not (data / DATABASE).is_file():
        raise SettingError(f"{data} has no {DATABASE}; name the service's --config or --data")
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise SettingError(f"{out} exists, and a backup overwrites nothing; choose a new folder")
    if any(out.resolve().is_relative_to(folder.resolve()) for folder in (data, models)):
        raise SettingError(f"{out} lies in what is to be copied; choose a folder outside it")
    make_folder(out.parent)
    folders = {f"data/{x}": data / x for x in (CLIPS, RECORDINGS)} | {"models": models}
    sizes = (size for folder in folders.values() for _, size, _ in _listing(folder).values())
    make_room(out.parent, sum(sizes) + (data / DATABASE).stat().st_size + RESERVE_BYTES)

    with tempfile.TemporaryDirectory(".draft", f".{out.name}.", out.parent) as hidden:
        (draft := Path(hidden, "backup")).joinpath("data").mkdir(parents=True)
        # In this order each event finds its clip, which is written before the event's end is
        # stored, and only ever moves on to the recordings.
        _copy_database(data / DATABASE, draft / "data" / DATABASE)
        for name, folder in folders.items():
            _mirror(folder, draft / name, until_steady=folder != data / CLIPS)
        sync(*draft.rglob("*"), draft)
        draft.replace(out)
        sync(out.parent)


def _copy_database(database: Path, to: Path) -> None:
    """A plain copy would miss the newest events, which are still in the write-ahead log."""
    try:
        with closing(sqlite3.connect(database, 60)) as live, closing(sqlite3.connect(to)) as copy:
            copy.execute("PRAGMA synchronous = OFF")  # All files are synced together at the end.
            live.backup(copy)  # In one step, so it is of one moment.
    except sqlite3.Error as error:
        raise StorageError(f"{database} can't be copied: {error}") from error


def _mirror(folder: Path, to: Path, until_steady: bool) -> None:
    """Copies what has changed, again and again, until a pass finds nothing moved or rewritten."""
    to.mkdir()
    copied: dict[Path, Stamp] = {}
    for _ in range(_MOST_PASSES):
        if (files := _listing(folder)) == copied:
            return
        for name in copied.keys() - files.keys():
            (to / name).unlink(missing_ok=True)
        for name in (name for name in files if files[name] != copied.get(name)):
            (to / name).parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):
                shutil.copy2(folder / name, to / name)
        copied = files
        if not until_steady:
            return
    raise StorageError(f"{folder} keeps changing; try again when it is quieter")


def _listing(folder: Path) -> dict[Path, Stamp]:
    """A take that is running is copied once, and is restored as after a kill."""
    found = {}
    for file in _files(folder):
        with suppress(FileNotFoundError):
            running = file.name.startswith(".") and file.suffix == ".part"
            found[file.relative_to(folder)] = (0, 0, 0) if running else stamp(file)
    return found


def _files(folder: Path) -> Iterator[Path]:
    """It follows links, so that the copy stands alone, and leaves out drafts."""

    def unless_gone(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            raise error

    for parent, folders, names in os.walk(folder, onerror=unless_gone, followlinks=True):
        folders[:] = [name for name in folders if not name.endswith(".draft")]
        yield from (Path(parent, name) for name in names if not name.endswith(".draft"))
