"""A manifest's rows, as people and spreadsheets save them."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from polaract.errors import SettingError
from polaract.polarization.layouts import Layout
from polaract.settings import Positive, Settings


def _ranges(text: str) -> list[tuple[int, int]]:
    dashed = re.sub(r"\s*[-\u2013\u2014]\s*", "-", text)
    matches = [re.fullmatch(r"(\d+)-(\d+)", part) for part in re.split(r"[\s,;]+", dashed)]
    spans = [(int(match[1]), int(match[2])) for match in matches if match]
    if len(spans) < len(matches) or not all(1 <= first <= last for first, last in spans):
        raise ValueError("expected spans of frames, counted from 1, such as 1-95 120-185")
    return spans


def _decimal(text: str) -> str:
    """A rate is never in the thousands with a separator, so a comma is a decimal one."""
    return text.replace(",", ".")


class Row(Settings):
    path: str
    label: str
    subject: str | None = None
    fps: Annotated[Positive, BeforeValidator(_decimal)] | None = None
    layout: Layout | None = None
    ranges: Annotated[list[tuple[int, int]], BeforeValidator(_ranges)] = []
    mask: str | None = None


def read_rows(manifest: Path) -> Iterator[Row]:
    return (Row.checked(values, f"{manifest}, line {line}") for line, values in _table(manifest))


def _table(manifest: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """The rows under the first line that names `path` and `label`, whatever separates them."""
    try:
        lines = manifest.read_text("utf-8-sig").splitlines(keepends=True)
    except UnicodeDecodeError as error:
        raise SettingError(f"{manifest} is not UTF-8; save it as CSV UTF-8") from error
    for start, line in enumerate(lines):
        for delimiter in ",;\t|":
            header = [cell.strip(' "\n').lower() for cell in line.split(delimiter)]
            if {"path", "label"} <= set(header):
                reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
                header = [cell.strip().lower() for cell in next(reader)]
                if twice := [key for key in Row.model_fields if header.count(key) > 1]:
                    raise SettingError(f"{manifest} has two columns named {twice[0]}")
                for cells in reader:
                    number, cells = start + reader.line_num, [cell.strip() for cell in cells]
                    if any(cells[len(header) :]):
                        raise SettingError(f"{manifest}, line {number}: more cells than columns")
                    pairs = zip(header, cells, strict=False)
                    if any(cells) and [cell.lower() for cell in cells] != header:
                        yield number, {k: v for k, v in pairs if v and k in Row.model_fields}
                return
    raise SettingError(f"{manifest} has no header line with the columns path and label")
