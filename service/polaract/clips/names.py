"""What the names of a clip's files say: their order, and which angle each holds."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath
from urllib.parse import unquote

from polaract.clips.formats import SUFFIXES
from polaract.errors import ClipError
from polaract.polarization.layouts import ANGLES, Layout

_PHSPD_PAIRS = ("polar0-45", "polar90-135")


def is_clutter(name: str) -> bool:
    """What file managers and archivers leave behind, and whatever is hidden."""
    parts = PurePosixPath(name).parts
    return any(part.startswith(".") or part.upper() in ("__MACOSX", "@EADIR") for part in parts)


def holds_pixels(name: str) -> bool:
    return PurePosixPath(name).suffix.lower() in SUFFIXES and not is_clutter(name)


def folder_of_label(label: str) -> str:
    """Any text as one visible folder name. What could mean more to a file system is %-encoded."""
    special = r"^[.@_]|\.$|[\x00-\x1f%/\\:*?\"<>|]"
    return re.sub(special, lambda match: f"%{ord(match[0]):02X}", label)


def label_of_folder(name: str) -> str:
    return unquote(name)


def natural_key(name: str) -> list[str | int]:
    """Puts frame2 before frame10."""
    parts = re.split(r"(\d+)", str(PurePosixPath(name).with_suffix("")).casefold())
    return [int(part) if odd % 2 else part for odd, part in enumerate(parts)]


def sequences(names: Iterable[str]) -> tuple[Layout | None, list[list[str]]]:
    """The files in order of time: one list, one for each angle, or one for each PHSPD pair."""
    ordered = sorted(filter(holds_pixels, names), key=natural_key)
    if not ordered:
        raise ClipError("it is empty of pictures, arrays and videos")
    layout: Layout | None = None
    groups = {"": ordered}
    if any(pair in name.casefold() for name in ordered for pair in _PHSPD_PAIRS):
        layout = Layout.PHSPD
        groups = {pair: [n for n in ordered if pair in n.casefold()] for pair in _PHSPD_PAIRS}
    elif angles := _angles(ordered):
        layout = Layout.ANGLES
        groups = {f"angle {a}": [name for name in ordered if angles[name] == a] for a in ANGLES}

    most = max(map(len, groups.values()))
    for title, group in groups.items():
        if not group:
            raise ClipError(f"{title} is missing: no file or folder is named for it")
        if len(group) < most:
            raise ClipError(f"{title} is missing frames: it has {len(group)}, and another {most}")
        folders = sorted({str(PurePosixPath(name).parent) for name in group})
        folder_a_frame = layout is not None and len(folders) == len(group)
        if len(folders) > 1 and not folder_a_frame:
            raise ClipError(f"it holds more than one clip, in {folders[0]} and {folders[1]}")
    return layout, list(groups.values())


def _angles(names: list[str]) -> dict[str, int] | None:
    """The number in the names that takes only angles as values. A frame counter takes others."""
    numbers = [[int(digits) for digits in re.findall(r"\d+", name)] for name in names]
    places = min(map(len, numbers))
    for place in range(-places, places):
        values = [found[place] for found in numbers]
        if len(set(values)) > 1 and set(values) <= set(ANGLES):
            return dict(zip(names, values, strict=True))
    return None
