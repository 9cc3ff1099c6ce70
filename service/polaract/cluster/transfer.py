"""Files on their way between nodes, which share no disk."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from polaract.recognizers.bundle import Precision, served_files
from polaract.recognizers.loading import load
from polaract.recognizers.recognizer import Recognizer
from polaract.session import Device

PackedFiles: TypeAlias = dict[str, bytes]
"""The contents of files, by relative path."""


def packed(folder: Path, files: Iterable[Path]) -> PackedFiles:
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def unpack(files: PackedFiles, folder: Path) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


@contextmanager
def unpacked(files: PackedFiles) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="polaract-") as folder:
        unpack(files, Path(folder))
        yield Path(folder)


def packed_model(bundle: Path) -> PackedFiles:
    return packed(bundle, served_files(bundle))


def unpacked_model(files: PackedFiles, device: Device, precision: Precision = "auto") -> Recognizer:
    with unpacked(files) as bundle:
        return load(bundle, device, precision=precision)
