"""A file of many clips' results, as JSON lines or CSV, from which a run resumes."""

import csv
import fcntl
import io
import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias

from polaract.errors import SettingError
from polaract.files import sync
from polaract.spreadsheet import BOM, csv_lines

Row: TypeAlias = dict[str, Any]
"""`clip`, `saved`, `run`, and either `error` or the fields of a classification."""


class JsonLines:
    head = ""

    def line(self, row: Row) -> str:
        return json.dumps(row) + "\n"

    def rows(self, lines: list[str]) -> list[Row]:
        return [json.loads(line) for line in lines]


class Csv:
    def __init__(self, labels: list[str]) -> None:
        scores = [f"p({label})" for label in labels]
        self._columns = ["clip", "label", "score", *scores, "error", "saved", "run"]
        self.head = BOM + csv_lines([self._columns])

    def line(self, row: Row) -> str:
        cells = row | {f"p({label})": p for label, p in row.get("scores", {}).items()}
        return csv_lines([[cells.get(column, "") for column in self._columns]])

    def rows(self, lines: list[str]) -> list[Row]:
        return [dict(zip(self._columns, cells, strict=True)) for cells in csv.reader(lines)]


@contextmanager
def resumed(
    path: Path, labels: list[str], run: str, runs: dict[str, str]
) -> Iterator[tuple[set[str], Callable[[Row], None]]]:
    """The clips that are done, and a way to add one.

    A row's `run` is that of the file, a dash, and its clip's version. Rows are taken out if their
    clip failed, or `runs` now has another for it.
    """
    forms: dict[str, Csv | JsonLines] = {".csv": Csv(labels), ".jsonl": JsonLines()}
    if (form := forms.get(path.suffix.lower())) is None:
        raise SettingError(f"--out {path}: expected a name that ends in .jsonl or .csv")
    with path.open("a+", encoding="utf-8", errors="replace") as old:
        _lock(old, path)
        old.seek(0)
        kept = {
            row["clip"]: line
            for row, line in _answered(old.read(), form, path, run)
            if runs.get(row["clip"], row["run"]) == row["run"]
        }
        real = path.resolve()
        with (draft := real.with_name(f".{real.name}.part")).open("w", 1, "utf-8") as file:
            _lock(file, path)
            shutil.copymode(real, draft)
            file.writelines([form.head, *kept.values()])
            file.flush()
            sync(draft)
            draft.replace(real)
            yield set(kept), lambda row: print(form.line(row), end="", file=file)


def _lock(file: io.TextIOWrapper, path: Path) -> None:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise SettingError(f"--out {path}: another run is writing it") from None


def _answered(text: str, form: Csv | JsonLines, path: Path, run: str) -> list[tuple[Row, str]]:
    """What follows the last line break is from a run that was cut off."""
    *lines, _ = text.removeprefix(form.head).split("\n")
    lines = [f"{line}\n" for line in lines if line.strip()]
    begins_as_ours = text.startswith(form.head or '{"clip"')
    with suppress(ValueError, TypeError, csv.Error):
        pairs = list(zip(form.rows(lines), lines, strict=True))
        complete = all({"clip", "saved", "run"} <= set(row) for row, _ in pairs)
        if not text or (begins_as_ours and complete):
            answered = [(row, line) for row, line in pairs if not row.get("error")]
            if all(str(row["run"]).partition("-")[0] == run for row, _ in answered):
                return answered
    raise SettingError(
        f"--out {path} is from another model or other options, or another program has saved it; "
        "choose another name"
    )
