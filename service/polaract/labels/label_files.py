"""Rows of labels from a file: a manifest, a plain list, or a labelling tool's export."""

import csv
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from glob import escape
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote
from xml.etree import ElementTree

from polaract.clips.names import holds_pixels
from polaract.errors import SettingError
from polaract.labels import elan
from polaract.labels.manifest import (
    Cells,
    Row,
    Table,
    checked_rows,
    field_of,
    folded,
    is_manifest_header,
    key_of,
    refuse,
)
from polaract.schemas import NO_ACTION

MOST_BYTES = 200_000_000


def read_rows(path: Path) -> list[Row]:
    """The file's kind is told by its content. The rows' paths start at its folder."""
    if holds_pixels(path.name):
        raise SettingError(
            f"{path} is footage, and holds no labels; give a table of what happens in it, "
            "with the columns path, label, start and end"
        )
    if path.stat().st_size > MOST_BYTES:
        raise SettingError(f"{path} is past the limit of {MOST_BYTES} bytes for a file of labels")
    try:
        return checked_rows(_cells(path, path.read_text("utf-8-sig")))
    except UnicodeDecodeError as error:
        raise SettingError(f"{path} is not UTF-8; save it as CSV UTF-8") from error
    except (csv.Error, json.JSONDecodeError, ElementTree.ParseError, RecursionError) as error:
        raise SettingError(f"{path} can't be read: {error}") from error


def _cells(path: Path, text: str) -> Iterable[Cells]:
    name, media = str(path), MediaFinder(path.parent)
    if re.match(r"\s*<(\?xml|ANNOTATION_DOCUMENT)", text):
        return media.located(elan.document_rows(name, ElementTree.fromstring(text)))
    if re.match(r'\s*(\[\s*\{|\{\s*")', text):
        tasks = json.loads(text)
        return media.located(_label_studio(name, tasks if isinstance(tasks, list) else [tasks]))
    if table := Table.find(name, text, _is_boris_header):
        return media.located(_boris(table))
    if "timelinelabels" in text and (table := Table.find(name, text, _is_label_studio_header)):
        return media.located(_label_studio(name, map(_with_json_cells, table.records())))
    if table := Table.find(name, text, is_manifest_header):
        kinetics = "youtubeid" in map(key_of, table.header)
        return map(media.kinetics_clip if kinetics else _without_guards, table.cells())
    if rows := elan.text_rows(path, text):
        return media.located(rows)
    if Table.find(name, text, _lacks_only_the_path):
        raise SettingError(f"{name} has no column path; add one that names each row's recording")
    return _plain_list(path, text)


def _lacks_only_the_path(titles: list[str]) -> bool:
    return {"label", "start"} <= {field_of(title)[0] for title in titles}


def _without_guards(cells: Cells) -> Cells:
    """Removes the apostrophe that keeps a spreadsheet from taking a text for a formula."""
    return cells | {
        x: re.sub(r"^'(?=[=+@-])", "", cells[x]) for x in ("path", "label") if x in cells
    }


class MediaFinder:
    """Finds recordings under a folder. Tools name them by their paths on another machine."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        found = defaultdict(list)
        for path in sorted(self._folder.rglob("*")):
            if holds_pixels(path.relative_to(self._folder).as_posix()):
                found[path.stem].append(path.relative_to(self._folder))
        return found

    def located(self, rows: Iterable[Cells]) -> Iterator[Cells]:
        for row in rows:
            yield row | ({"path": self._find(row["path"], row["origin"])} if "path" in row else {})

    def _find(self, given: str, origin: str) -> str:
        path = PurePosixPath(given.replace("\\", "/"))
        if (self._folder / path).exists():
            return str(path)
        # Label Studio puts eight digits before an upload's name.
        stems = path.stem, re.sub(r"^[0-9a-f]{8}-", "", path.stem)
        found = self._by_stem.get(stems[0]) or self._by_stem.get(stems[1]) or []
        found = [each for each in found if each.suffix == path.suffix] or found
        found = [each for each in found if path.match(escape(str(each)))] or found
        if len(found) != 1:
            there = f"{found[0]} and {found[1]} both fit" if found else "put it there"
            raise SettingError(f"{origin}: looked for {path.name} in {self._folder}; {there}")
        return str(found[0])

    def kinetics_clip(self, row: Cells) -> Cells:
        """Kinetics lists times in a whole video, but its files are usually cut to them already."""
        times = (re.sub(r"\.0$", "", str(row.get(key))).zfill(6) for key in ("start", "end"))
        if cut := self._by_stem.get("_".join([row.get("path", ""), *times])):
            return row | {"path": str(cut[0]), "start": None, "end": None}
        return next(self.located([row]))


def _is_boris_header(titles: list[str]) -> bool:
    keys = set(map(key_of, titles))
    return bool({"behavior", "observationid"} <= keys or {"behavior", "mediafilepath"} <= keys)


def _boris(table: Table) -> Iterator[Cells]:
    """Aggregated events have a start and a stop. Tabular events have a line for each of them."""
    started: dict[tuple[Any, ...], Cells] = {}
    files: dict[str, str] = {}
    faults = []
    for record in table.records():
        media = (record.get(key) for key in ("mediafilename", "mediafilepath", "mediafile"))
        origin, path = record["origin"], next(filter(None, media), "")
        subject = record.get("subject", "No focal subject")
        row = {
            "origin": origin,
            "path": path or None,
            "label": record.get("behavior"),
            "subject": None if folded(subject) == "no focal subject" else subject,
            **{key: record.get(key) for key in ("split", "zone")},
        }
        row = {key: value for key, value in row.items() if value}
        status = (record.get("status") or record.get("behaviortype", "")).upper()
        action = path, folded(subject), folded(record.get("behavior", ""))
        if files.setdefault(record.get("observationid", ""), path) != path:
            faults.append(f"{origin}: its times run through several files; observe each alone")
        elif re.search("[1-9]", record.get("timeoffsets", "")):
            faults.append(f"{origin}: the observation has a time offset; export it without one")
        elif status == "POINT":
            faults.append(f"{origin}: a point event has no length; export state events only")
        elif status == "START" and action not in started:
            started[action] = row | {"start": record.get("time", "")}
        elif status == "STOP" and action in started:
            yield started.pop(action) | {"end": record.get("time", "")}
        elif status in ("START", "STOP"):
            faults.append(f"{origin}: this {status} has no partner")
        else:
            yield row | {"start": record.get("starts", ""), "end": record.get("stops", "")}
    refuse(faults + [f"{row['origin']}: this START has no STOP" for row in started.values()])


def _is_label_studio_header(titles: list[str]) -> bool:
    return "annotationid" in map(key_of, titles)


def _with_json_cells(record: Cells) -> Cells:
    return {k: json.loads(v) if v.startswith("[{") else v for k, v in record.items()}


def _label_studio(name: str, tasks: Iterable[Any]) -> Iterator[Cells]:
    """Timeline labels, as JSON, JSON-MIN or CSV. Frames count from 1, and include the end."""
    for number, task in enumerate(tasks, 1):
        origin = f"{name}, task {number}"
        try:
            yield from _label_studio_task(task, f"{name}, task {task.get('id', number)}")
        except (AttributeError, KeyError, TypeError, ValueError, ZeroDivisionError) as error:
            raise SettingError(f"{origin}: expected Label Studio's timeline labels") from error


def _label_studio_task(task: dict[str, Any], origin: str) -> Iterator[Cells]:
    data = task.get("data", task)
    if "data" in task:
        done = [each for each in task["annotations"] if not each.get("was_cancelled")]
        regions = [result["value"] for each in done for result in each["result"]]
    else:
        lists = (value for value in task.values() if isinstance(value, list))
        regions = [region for each in lists for region in each if isinstance(region, dict)]
    urls = (unquote(value).split("?d=")[-1] for value in data.values() if isinstance(value, str))
    path = next(filter(holds_pixels, (url.partition("?")[0] for url in urls)), None)
    row = {"origin": origin, "path": path or ""}
    row |= {key: str(data[key]) for key in ("subject", "split", "zone") if data.get(key)}
    if "data" in task and done and not regions:  # Someone watched it, and nothing happened.
        yield row | {"label": NO_ACTION}
    for region in regions:
        for label in region.get("timelinelabels", []):
            for span in region["ranges"]:
                first, last = span["start"], span["end"]
                if fps := float(data.get("fps", 0)):  # At which the editor counted frames.
                    yield row | {"label": label, "start": (first - 1) / fps, "end": last / fps}
                else:
                    yield row | {"label": label, "first_frame": first, "last_frame": last}
        for label in region.get("labels", []) if "start" in region else []:
            yield row | {"label": label, "start": region["start"], "end": region["end"]}


def _plain_list(path: Path, text: str) -> Iterator[Cells]:
    """Lines of `path label`. A folder of frames may have its number of frames in between."""
    for number, line in enumerate(text.splitlines(), 1):
        origin, line = f"{path}, line {number}", line.replace('"', "").strip(" \t,;")
        if not line or line.startswith("#"):
            continue
        for gap in re.finditer(r"[\s,;]+", line[:4096]):
            clip, label = line[: gap.start()], line[gap.end() :]
            if (folder := (path.parent / clip).is_dir()) or holds_pixels(clip):
                label = re.sub(r"^\d+\s+", "", label) if folder else label
                if not re.search(r"[\t,;]|^[\d.:]+\s|\s[\d.:]+\s", label):
                    yield {"origin": origin, "path": clip, "label": label}
                    break
        else:
            raise SettingError(
                f"{origin}: expected a header with the columns path and label, "
                "or lines of a clip's path and its label"
            )
