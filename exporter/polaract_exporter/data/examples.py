"""What a data set holds: labelled clips, from a folder or a manifest."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import dropwhile, groupby, takewhile
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from polaract.clips.formats import STILLS
from polaract.clips.frame import Frame
from polaract.clips.names import (
    angles_of,
    holds_pixels,
    in_natural_order,
    is_clutter,
    label_of_folder,
)
from polaract.clips.reader import Clip
from polaract.errors import ClipError, SettingError
from polaract.polarization.layouts import SONY_CELL, Cell, Layout
from polaract.progress import console
from polaract.recognizers.bundle import Card
from polaract.recognizers.classify import Frames, frames_for
from polaract.settings import Positive, Settings
from polaract_exporter.data.phspd import PHSPD_FPS, humanact12_clip

MANIFEST = "manifest.csv"


@dataclass(frozen=True)
class Example:
    clip: Clip
    label: str
    subject: str | None = None
    span: range | None = None  # The frames that show the action, counted from 0. None for all.

    @property
    def name(self) -> str:
        span = f" {self.span.start + 1}-{self.span.stop}" if self.span else ""
        return f"{self.clip.path}{span}"

    def frames(self, card: Card) -> Frames:
        whole = frames_for(card, self.clip)
        return lambda: self._within(whole())

    def _within(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        if (span := self.span) is None:
            yield from frames
            return
        found = False
        rest = dropwhile(lambda frame: frame.index < span.start, frames)
        for frame in takewhile(lambda frame: frame.index < span.stop, rest):
            found = True
            yield frame
        if not found:
            raise ClipError(f"{self.name}: the range starts after the clip's last frame")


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


def read_examples(
    data: Path, layout: Layout | None = None, fps: float | None = None, cell: Cell = SONY_CELL
) -> list[Example]:
    """`layout` and `fps` are for the clips whose rows and files give none."""
    if not data.exists():
        raise SettingError(f"{data}: there is no such folder or manifest")
    like = Clip(data, layout, cell=cell, fallback_fps=fps, thorough=False)
    if data.is_file():
        examples = list(_from_manifest(data, like))
    elif manifest := next((p for p in data.iterdir() if p.name.lower() == MANIFEST), None):
        examples = list(_from_manifest(manifest, like))
        listed = {p for e in examples for p in (e.clip.path, *e.clip.path.parents, e.clip.mask)}
        if others := [e for e in _from_folders(data, like) if e.clip.path not in listed]:
            console.print(f"{manifest} leaves out {len(others)} clips, such as {others[0].name}")
    elif (data / "polarization_images").is_dir():
        examples = list(_from_humanact12(data, like))
    else:
        examples = list(_from_folders(data, like))
        _check_whole_clips(examples)
    if not examples:
        raise SettingError(f"{data} has no clips; expected <label>/<clip>, or a manifest")
    return _one_spelling(examples)


def _from_folders(root: Path, like: Clip) -> Iterator[Example]:
    for name in in_natural_order(path.relative_to(root).as_posix() for path in root.glob("*/*")):
        path = root / name
        if holds_pixels(name) or (path.is_dir() and not is_clutter(name)):
            yield Example(replace(like, path=path.resolve()), label_of_folder(path.parent.name))


def _check_whole_clips(examples: list[Example]) -> None:
    """The parts of one clip would be taken for clips, and land on both sides of a split."""
    for folder, group in groupby((e.clip.path for e in examples), key=lambda path: path.parent):
        paths = list(group)
        by_angle = len(set((angles_of([path.name for path in paths]) or {}).values())) == 4
        if by_angle or any(path.suffix.lower() in STILLS for path in paths):
            raise SettingError(
                f"{folder} holds single {'angles' if by_angle else 'frames'}; "
                "put each clip's files in a folder of their own, or list the clips in a manifest"
            )


def _from_humanact12(root: Path, like: Clip) -> Iterator[Example]:
    for path in sorted(root.rglob("P??G??R??F*")):
        if found := humanact12_clip(root, path.stem):
            folder, label, subject, span = found
            clip = replace(like, path=folder, fallback_fps=like.fallback_fps or PHSPD_FPS)
            masks = root / "masks" / folder.name
            yield Example(
                replace(clip, mask=masks if masks.exists() else None), label, subject, span
            )


def _from_manifest(manifest: Path, like: Clip) -> Iterator[Example]:
    def beside(name: str) -> Path:
        return (manifest.parent / name.replace("\\", "/")).resolve()

    for line, values in _table(manifest):
        row = Row.checked(values, f"{manifest}, line {line}")
        clip = replace(
            like,
            path=beside(row.path),
            layout=row.layout or like.layout,
            fps=row.fps,
            mask=beside(row.mask) if row.mask else None,
        )
        spans: list[range | None] = [range(first - 1, last) for first, last in row.ranges]
        for span in spans or [None]:
            yield Example(clip, row.label, row.subject, span)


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


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


def _one_spelling(examples: list[Example]) -> list[Example]:
    """Walk and walk are one label, and Ann and ann one subject, spelled as they first came."""
    labels: dict[str, str] = {"none": "none"}
    subjects: dict[str, str] = {}
    return [
        replace(
            e,
            label=labels.setdefault(_folded(e.label), e.label),
            subject=e.subject and subjects.setdefault(_folded(e.subject), e.subject),
        )
        for e in dict.fromkeys(examples)
    ]
