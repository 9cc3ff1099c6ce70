"""What the names of a clip's files say: their order, and which angle each holds."""

import re
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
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


def in_natural_order(names: Iterable[str]) -> list[str]:
    """frame2 comes before frame10, and 0.25 before 0.5 unless a name like 0.10 shows a counter."""
    stems = {name: _stem(name) for name in names}
    counted = any(re.search(r"\d\.\d+0(?!\d)", stem) for stem in stems.values())
    number = r"(\d+)" if counted else r"(\d+(?:\.\d+)?)"

    def key(name: str) -> list[str | Decimal]:
        parts = enumerate(re.split(number, stems[name]))
        return [Decimal(part) if odd % 2 else part for odd, part in parts]

    return sorted(stems, key=key)


def sequences(names: Iterable[str]) -> tuple[Layout | None, list[list[str]]]:
    """The files in order of time: one list, one for each angle, or one for each PHSPD pair."""
    ordered = in_natural_order(filter(holds_pixels, names))
    if not ordered:
        raise ClipError("it is empty of pictures, arrays and videos")
    _check_no_strays(ordered)
    layout: Layout | None = None
    groups = {"": ordered}
    if any(pair in name.casefold() for name in ordered for pair in _PHSPD_PAIRS):
        layout = Layout.PHSPD
        groups = {pair: [n for n in ordered if pair in n.casefold()] for pair in _PHSPD_PAIRS}
    elif angles := angles_of(ordered):
        layout = Layout.ANGLES
        groups = {f"angle {a}": [name for name in ordered if angles[name] == a] for a in ANGLES}
    elif len(ordered) > 4 and _numbers_among(ordered, ({0, 1, 2, 3}, {1, 2, 3, 4}), all_of=True):
        raise ClipError("its files seem to count the angles; name them 0, 45, 90 and 135")

    _check_same_frames(groups)
    for group in groups.values():
        folders = sorted({str(PurePosixPath(name).parent) for name in group})
        folder_a_frame = layout is not None and len(folders) == len(group)
        if len(folders) > 1 and not folder_a_frame:
            raise ClipError(f"it holds more than one clip, in {folders[0]} and {folders[1]}")
    return layout, list(groups.values())


def angles_of(names: list[str]) -> dict[str, int] | None:
    """The number in the names that takes only angles as values. A frame counter takes others."""
    return _numbers_among(names, [set(ANGLES)], all_of=False)


def named_by_angle(names: list[str]) -> bool:
    """Whether the files or folders are parts of one clip."""
    pairs = all(any(pair in name.casefold() for name in names) for pair in _PHSPD_PAIRS)
    return pairs or len(set((angles_of(names) or {}).values())) > 2


def _numbers_among(
    names: list[str], choices: Iterable[set[int]], all_of: bool
) -> dict[str, int] | None:
    numbers = list(map(_numbers, names))
    places = min(map(len, numbers), default=0)
    for allowed in choices:
        for place in range(-places, places):
            values = [found[place] for found in numbers]
            counts = Counter(values)
            evenly = len(counts) == len(allowed) and len(set(counts.values())) == 1
            if counts.keys() <= allowed and (evenly if all_of else len(counts) > 1):
                return dict(zip(names, values, strict=True))
    return None


def _stem(name: str) -> str:
    return str(PurePosixPath(name).with_suffix("")).casefold()


def _numbers(name: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", _stem(name))]


def _check_no_strays(names: list[str]) -> None:
    """A preview or a dark frame would be taken for one of the clip's own."""
    patterns = {n: re.sub(r"\d+(\.\d+)?", "#", PurePosixPath(_stem(n)).name) for n in names}
    [(usual, count)] = Counter(patterns.values()).most_common(1)
    if count > 1 and (strays := [name for name in names if patterns[name] != usual]):
        raise ClipError(f"{strays[0]} is not named like the other files; take it out")
    [(stem, count)] = Counter(map(_stem, names)).most_common(1)
    if count > 1:
        raise ClipError(f"it holds {stem} in two formats; take one out")


def _check_same_frames(groups: dict[str, list[str]]) -> None:
    most = max(map(len, groups.values()))
    for title, group in groups.items():
        if not group:
            raise ClipError(f"{title} is missing: no file or folder is named for it")
        if len(group) < most:
            raise ClipError(f"{title} is missing frames: it has {len(group)}, and another {most}")
    # By the numbers that change in each. Where no two angles share any, they are timestamps.
    counters = [set(_changing_numbers(group)) for group in groups.values()]
    everyone = Counter(counter for some in counters for counter in some)
    if max(everyone.values(), default=0) > 1:
        for title, some in zip(groups, counters, strict=True):
            if lacking := everyone.keys() - some:
                raise ClipError(f"{title} is missing frame {'_'.join(map(str, min(lacking)))}")


def _changing_numbers(names: list[str]) -> Iterable[tuple[int, ...]]:
    columns = zip(*map(_numbers, names), strict=False)
    return zip(*(column for column in columns if len(set(column)) > 1), strict=True)
