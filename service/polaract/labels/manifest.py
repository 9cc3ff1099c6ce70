"""A manifest's rows and columns, as people and spreadsheets save them."""

import csv
import difflib
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self, TypeAlias

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from polaract.clips.options import ClipOptions
from polaract.errors import SettingError
from polaract.labels.examples import Part
from polaract.progress import console
from polaract.settings import Lowercase, Positive

_MOST_FAULTS_SHOWN = 200

_ALIASES = {
    "path": "file filename filepath video videopath videofile videoname videoid youtubeid clip "
    "clippath clipname recording media mediafile mediafilename mediafilepath",
    "label": "labels class classname action activity behavior behaviour annotation category",
    "subject": "subjects subjectid participant participantid person personid who performer",
    "start": "starttime timestart begin begintime timebegin onset onsettime from tstart "
    "starttimestamp timestampstart",
    "end": "endtime timeend stop stoptime timestop offset offsettime to tend tstop finish "
    "endtimestamp stoptimestamp timestampend",
    "duration": "",
    "first_frame": "startframe framestart beginframe onsetframe",
    "last_frame": "endframe frameend stopframe framestop offsetframe",
    "ranges": "range framerange frameranges",
    "split": "splits subset set partition",
    "zone": "zones roi",
    "mask": "masks maskpath",
    "fps": "framerate",
}
_TIMES = ("start", "end", "duration")
_UNITS_S = {
    **dict.fromkeys(["hhmmssms", "hhmmss", "mmss", "ssmsec", "seconds", "secs", "sec", "s"], 1.0),
    **dict.fromkeys(["milliseconds", "msec", "ms"], 0.001),
    **dict.fromkeys(["minutes", "min"], 60.0),
}
_PARTS = {"train": "training", "testing": "test"} | dict.fromkeys(
    ["val", "valid", "validate", "dev"], "validation"
)
# Thousands: by a mark that repeats, that can't be a decimal one, or that another follows.
_GROUPED = re.compile(
    r"\d{1,3}(?![.,]\d{3}$)(?P<group>[,.' ])\d{3}(?:(?P=group)\d{3})*(?:(?!(?P=group))[.,]\d+)?"
)


def parse_seconds(value: Any, unit_s: float = 1) -> Any:
    """Seconds from 83.5, 83,5, 83.5 s, 1:23.5 or 0:01:23.5. `unit_s` is for a bare number."""
    if not isinstance(value, str):
        return value
    text = unicodedata.normalize("NFKC", value).lower().replace("\u2212", "-")
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped["group"], "")
    elif unit_s < 1 and re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise ValueError("its comma could mark thousands or decimals; save it without a separator")
    text = text.replace(",", ".")
    if clock := re.fullmatch(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:\.\d+)?)", text):
        return round(3600 * int(clock[1] or 0) + 60 * int(clock[2]) + float(clock[3]), 9)
    number = re.fullmatch(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*([a-z]*)", text)
    if not number or (number[2] and number[2] not in _UNITS_S):
        raise ValueError("expected seconds, such as 83.5, or a clock's form, such as 1:23.5")
    return round(float(number[1]) * _UNITS_S.get(number[2], unit_s), 9)


def _ranges(text: Any) -> Any:
    if not isinstance(text, str):
        return text
    dashed = re.sub(r"\s*[-\u2013\u2014]\s*", "-", text)
    matches = [re.fullmatch(r"(\d+)-(\d+)", part) for part in re.split(r"[\s,;]+", dashed)]
    spans = [(int(match[1]), int(match[2])) for match in matches if match]
    if len(spans) < len(matches) or not all(1 <= first <= last for first, last in spans):
        raise ValueError("expected spans of frames, counted from 1, such as 1-95 120-185")
    return spans


def _decimal(value: Any) -> Any:
    """A rate is never in the thousands with a separator, so a comma is a decimal one."""
    return value.replace(",", ".") if isinstance(value, str) else value


def _part(value: Any) -> Any:
    return _PARTS.get(value, value)


def folded(name: str) -> str:
    """What is left of a label or subject without differences of case and spelling."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")


def _tidy(name: str) -> str:
    if not (tidy := " ".join(unicodedata.normalize("NFC", name).split())):
        raise ValueError("it is empty")
    return tidy


def _path(text: str) -> str:
    if not text or "\0" in text:
        raise ValueError("expected the name of a file or folder")
    return text


Name = Annotated[str, AfterValidator(_tidy)]
FileName = Annotated[str, AfterValidator(_path)]
Seconds = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(parse_seconds)]


class Row(ClipOptions):
    """One line of labels. `origin` says where it stands, for messages."""

    path: FileName
    label: Name
    subject: Name | None = None
    start: Seconds | None = None
    end: Seconds | None = None
    duration: Seconds | None = None
    first_frame: Annotated[int, Field(ge=0)] | None = None
    last_frame: Annotated[int, Field(ge=0)] | None = None
    ranges: Annotated[list[tuple[int, int]], BeforeValidator(_ranges)] = []
    split: Annotated[Part, BeforeValidator(_part), Lowercase] | None = None
    zone: str | None = None
    mask: FileName | None = None
    calibration: Path | None = None  # Beside the manifest.
    black_level: Annotated[float, Field(ge=0), BeforeValidator(_decimal)] | None = None
    fps: Annotated[Positive, BeforeValidator(_decimal)] | None = None
    origin: str = ""

    @model_validator(mode="after")
    def _has_one_whole_span(self) -> Self:
        if (self.start is None) != (self.end is None) and None in (self.start, self.duration):
            raise ValueError("give both start and end, or neither")
        if self.start is None and (self.first_frame is None) != (self.last_frame is None):
            raise ValueError("give both first_frame and last_frame, or neither")
        if self.ranges and self.timed:
            raise ValueError("give ranges, or start and end, but not both")
        return self

    @property
    def timed(self) -> bool:
        return self.start is not None or self.first_frame is not None


Cells: TypeAlias = dict[str, Any]
"""A row's values before they are checked, by the names of Row's fields."""

_FIELDS: dict[str, str] = {
    name.replace("_", ""): name for name in Row.model_fields if name != "origin"
}
_NAMES = _FIELDS | {alias: name for name, aliases in _ALIASES.items() for alias in aliases.split()}


def refuse(faults: list[str]) -> None:
    """Raises one error that lists all the faults, if there are any."""
    if len(faults) > _MOST_FAULTS_SHOWN:
        faults = [*faults[:_MOST_FAULTS_SHOWN], f"and {len(faults) - _MOST_FAULTS_SHOWN} more"]
    if faults:
        raise SettingError("\n".join(faults))


def checked_rows(rows: Iterable[Cells]) -> list[Row]:
    good, faults = [], []
    for cells in rows:
        if empty := [name for name in ("path", "label") if name not in cells]:
            faults.append(f"{cells['origin']}: {empty[0]} is empty; each row needs its own")
            continue
        try:
            good.append(Row.checked(cells, cells["origin"]))
        except SettingError as error:
            faults.append(str(error))
    refuse(faults)
    return good


def key_of(title: str) -> str:
    """A column's title, without letter case, spaces or punctuation."""
    return "".join(filter(str.isalnum, title.casefold()))


@dataclass(frozen=True)
class Table:
    name: str
    header: list[str]
    rows: list[tuple[str, list[str]]]  # Where each stands, and a cell for each column.

    @classmethod
    def find(cls, name: str, text: str, is_header: Callable[[list[str]], bool]) -> "Table | None":
        """The rows under the first line that `is_header` accepts, whatever separates them."""
        lines = text.splitlines(keepends=True)
        for start, line in enumerate(lines[:100]):
            for delimiter in ",;\t|":
                if is_header(line.split(delimiter)):
                    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
                    header = [cell.strip() for cell in next(reader)]
                    rows = [(f"{name}, line {start + reader.line_num}", row) for row in reader]
                    return cls(name, header, list(_filled(header, rows)))
        return None

    def records(self) -> Iterator[Cells]:
        """Each row's cells that aren't empty, by their columns' keys."""
        keys = [key_of(title) for title in self.header]
        for origin, cells in self.rows:
            yield {k: v for k, v in zip(keys, cells, strict=True) if v} | {"origin": origin}

    def cells(self) -> Iterator[Cells]:
        """Each row's cells that aren't empty, by the names of Row's fields."""
        columns = _columns(self)
        for origin, cells in self.rows:
            yield {"origin": origin} | {
                name: _in_seconds(cells[place], unit_s) if unit_s else cells[place]
                for name, (place, unit_s) in columns.items()
                if cells[place]
            }


def _filled(
    header: list[str], rows: list[tuple[str, list[str]]]
) -> Iterator[tuple[str, list[str]]]:
    for origin, row in rows:
        cells = [cell.strip() for cell in row] + [""] * (len(header) - len(row))
        if any(cells[len(header) :]):
            raise SettingError(f"{origin}: more cells than columns")
        cells = cells[: len(header)]
        if any(cells) and [x.lower() for x in cells] != [x.lower() for x in header]:
            yield origin, cells


def _in_seconds(cell: str, unit_s: float) -> Any:
    try:
        return parse_seconds(cell, unit_s)
    except ValueError:
        return cell  # Row refuses it, together with the other rows' faults.


def field_of(title: str) -> tuple[str | None, float | None]:
    """The field of Row that a column holds, and its unit in seconds if the title gives one."""
    key = key_of(title)
    for unit, unit_s in _UNITS_S.items():
        if key.endswith(unit) and (name := _NAMES.get(key.removesuffix(unit))) in _TIMES:
            return name, unit_s
    return _NAMES.get(key), None


def is_manifest_header(titles: list[str]) -> bool:
    return {"path", "label"} <= {field_of(title)[0] for title in titles}


def _columns(table: Table) -> dict[str, tuple[int, float | None]]:
    """Each field's column and unit. A column under the field's own name wins over an alias."""
    fields = [field_of(title) for title in table.header]
    for place, title in enumerate(table.header):  # These may as well hold counts.
        if key_of(title) in ("frames", "span", "spans") and any(
            "-" in x[place] for _, x in table.rows
        ):
            fields[place] = "ranges", None
    columns = {}
    for name in dict.fromkeys(name for name, _ in fields if name):
        places = [place for place, (found, _) in enumerate(fields) if found == name]
        own = [place for place in places if key_of(table.header[place]) in _FIELDS]
        with_unit = [place for place in places if fields[place][1]]
        first, *others = own or with_unit[:1] or places
        if others:
            a, b = table.header[first], table.header[others[0]]
            raise SettingError(f"{table.name} has two columns for {name}: {a} and {b}")
        columns[name] = first, fields[first][1]

    used = {place for place, _ in columns.values()}
    unused = [title for place, title in enumerate(table.header) if title and place not in used]
    for title in unused:
        if (meant := _nearest_field(title, columns)) and meant not in columns:
            spans = ". A span needs two columns, start and end" if meant == "start" else ""
            raise SettingError(
                f"{table.name}: the column {title} is not understood. If it means {meant}, "
                f"name it so; if not, give it a name less like that{spans}"
            )
    if unused:
        console.print(f"{table.name}: these columns are not used: {', '.join(unused)}")
    return columns


def _nearest_field(title: str, known: Iterable[str]) -> str | None:
    words: set[str] = set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title).lower()))
    timing = {"start", "begin", "onset", "end", "stop", "time", "times", "timestamp", "segment"}
    if words & timing and not {"start", "first_frame", "ranges"}.intersection(known):
        return "end" if words & {"end", "stop"} else "start"
    if named := words & {"subject", "split", "zone"}:
        return min(named)
    key = key_of(title)
    alike = [
        name for name in _FIELDS if name[:1] == key[:1] and name not in ("duration", "framesize")
    ]
    return next((_FIELDS[x] for x in difflib.get_close_matches(key, alike, cutoff=0.75)), None)
