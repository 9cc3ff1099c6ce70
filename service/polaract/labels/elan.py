"""ELAN's annotations: its own .eaf documents, and its exports as delimited text."""

import csv
import math
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

from polaract.clips.names import holds_pixels
from polaract.errors import SettingError
from polaract.labels.manifest import Cells, Table, field_of, parse_seconds, refuse

# Its three ways to write a time, with their units: a clock's form, seconds, and milliseconds.
_TIME_FORMS = {r"\d+:[0-5]\d:[0-5]\d[.,]\d+": 1, r"\d+[.,]\d+": 1, r"\d+": 0.001}


def document_rows(name: str, root: ElementTree.Element) -> Iterator[Cells]:
    """An .eaf file. An annotation without text takes its tier's name as its label."""
    linked = root.findall("HEADER/MEDIA_DESCRIPTOR")
    videos = [media for media in linked if not media.get("MIME_TYPE", "").startswith("audio")]
    if not videos:
        raise SettingError(f"{name} is no ELAN document with a linked video")
    url = videos[0].get("RELATIVE_MEDIA_URL") or videos[0].get("MEDIA_URL", "")
    slots = {
        slot.get("TIME_SLOT_ID"): slot.get("TIME_VALUE", "") for slot in root.iter("TIME_SLOT")
    }
    for tier in root.iter("TIER"):
        for note in tier.iter("ALIGNABLE_ANNOTATION"):
            origin = f"{name}, annotation {note.get('ANNOTATION_ID')}"
            times_ms = [slots.get(note.get(f"TIME_SLOT_REF{n}"), "") for n in (1, 2)]
            if not all(map(str.isdecimal, [*times_ms, shift := videos[0].get("TIME_ORIGIN", "0")])):
                raise SettingError(f"{origin}: it is not aligned in time")
            yield {
                "origin": origin,
                "path": unquote(url),
                "label": note.findtext("ANNOTATION_VALUE", "").strip() or tier.get("TIER_ID"),
                "subject": tier.get("PARTICIPANT") or None,
                "start": (int(times_ms[0]) + int(shift)) / 1000,
                "end": (int(times_ms[1]) + int(shift)) / 1000,
            }


def text_rows(path: Path, text: str) -> list[Cells]:
    """No rows, if the text isn't ELAN's. Unless it names its video, that has the file's name."""
    linked = re.search(r'^"?#(file:.*?) -- offset: (\d+)', text, re.MULTILINE)
    video, shift_s = (unquote(linked[1]), int(linked[2]) / 1000) if linked else (None, 0)
    if table := Table.find(str(path), text, _is_header):
        rows = list(_a_column_a_tier(table))
    elif Table.find(str(path), text, lambda titles: "start" in [field_of(x)[0] for x in titles]):
        return []  # Someone's own sheet, whose columns would be misread.
    else:
        rows = next(filter(None, (_a_line_each(path, text, x) for x in "\t;,")), [])
    return [
        row
        | {key: round(row[key] + shift_s, 9) for key in ("start", "end")}
        | {"path": re.sub(r"\.eaf$", ".*", row["path"] or video or f"{path.stem}.*")}
        for row in rows
    ]


def _is_header(titles: list[str]) -> bool:
    return {"start", "end"} <= {field_of(x)[0] for x in titles if " time - " in x.lower()}


def _a_column_a_tier(table: Table) -> Iterator[Cells]:
    fields = [field_of(title) for title in table.header]
    for origin, cells in table.rows:
        row: Cells = {"origin": origin, "path": None}
        labels = []
        for (field, unit_s), cell in zip(fields, cells, strict=True):
            if field in ("start", "end"):
                try:
                    row.setdefault(field, parse_seconds(cell, unit_s or 1))
                except ValueError as error:
                    raise SettingError(f"{origin}: {field}: {error}") from error
            elif field == "path":
                row["path"] = cell
            elif cell and field != "duration":
                labels.append(cell)
        yield from (row | {"label": label} for label in labels)


def _a_line_each(path: Path, text: str, delimiter: str) -> list[Cells]:
    rows, faults = list[Cells](), []
    for number, line in enumerate(csv.reader(text.splitlines(), delimiter=delimiter), 1):
        cells, origin = [cell.strip() for cell in line], f"{path}, line {number}"
        if any(cells) and not cells[0].startswith("#file:"):
            if row := _annotation(cells):
                rows.append(row | {"origin": origin})
            elif rows or len(_times_s(cells)) > 1:  # Lines above the first may be titles.
                faults.append(f"{origin}: expected a tier, a begin time, an end time and a label")
    refuse(faults if rows else [])
    return rows


def _annotation(cells: list[str]) -> Cells | None:
    """From a tier, perhaps a participant, the times, the annotation, and perhaps a file."""
    files = [cell for cell in cells if cell.endswith(".eaf")]
    tier, *rest = [cell for cell in cells if cell not in files] or [""]
    has_empty_end, rest = rest[-1:] == [""], [cell for cell in rest if cell]
    if len(times_s := _times_s(rest)) < 2 or _times_s([tier] * 2) or any(map(holds_pixels, cells)):
        return None
    start_s, end_s = times_s[:2]
    # Before an empty annotation stands the end or the duration. Any other number is a label.
    last_s = next(iter(_times_s(rest[-1:] * 2)), math.inf)
    is_unnamed = has_empty_end and min(abs(last_s - x) for x in (end_s, end_s - start_s)) < 0.002
    if len(rest) < 3 - is_unnamed:
        return None
    return {
        "path": files[0] if files else None,
        "label": tier if is_unnamed else rest[-1],
        "subject": None if _times_s(rest[:1] * 2) else rest[0],
        "start": start_s,
        "end": end_s,
    }


def _times_s(cells: list[str]) -> list[float]:
    """The cells in the first form of time that two or more have. A line may repeat its times."""
    for pattern, unit_s in _TIME_FORMS.items():
        if len(alike := [cell for cell in cells if re.fullmatch(pattern, cell)]) > 1:
            return [parse_seconds(cell, unit_s) for cell in alike]
    return []
