"""What files' names say: whether they hold frames, and at which angle."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from decimal import Decimal
from itertools import pairwise
from pathlib import PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote

from polaract.clips.formats import SUFFIXES
from polaract.polarization.layouts import ANGLES

PHSPD_PAIRS = ("polar0-45", "polar90-135")

_BY_PRODUCT = re.compile(
    r"(?<![a-z])(thumb|thumbnail|preview|mask|flow|dol?p|aol?p|stokes|depth|label|keypoint|joint|"
    r"calib|calibration)s?(?![a-z])"
)
# Ways to write -45 degrees, which is 135, and the signs of the other angles.
_SPELLINGS = (
    None,
    (r"(?<![a-z0-9])-0*45(?!\d)", r"\+(?=\d)"),
    (r"(minus|neg)0*45(?!\d)", r"(plus|pos)(?=\d)"),
    (r"[mn]0*45(?!\d)", r"p(?=\d)"),
    (r"-0*45(?!\d)", r"\+(?=\d)"),
)


class Part(NamedTuple):
    """A file that holds one angle."""

    angle: int
    rest: str  # Its stem, with * in place of the angle.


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
    stems = {name: stem(name) for name in names}
    counted = any(re.search(r"\d\.\d+0(?!\d)", text) for text in stems.values())
    number = r"(\d+)" if counted else r"(\d+(?:\.\d+)?)"

    def key(name: str) -> list[str | Decimal]:
        parts = enumerate(re.split(number, stems[name]))
        return [Decimal(part) if odd % 2 else part for odd, part in parts]

    return sorted(stems, key=key)


def stem(name: str) -> str:
    """Without a known suffix, in lower case."""
    base, dot, suffix = name.casefold().rpartition(".")
    return base if dot + suffix in SUFFIXES else name.casefold()


def is_by_product(name: str) -> bool:
    """Whether it is named as what was computed from a clip: a mask, flow, DoP, thumbnails."""
    return _BY_PRODUCT.search(stem(name)) is not None


def without_by_products(names: Iterable[str]) -> list[str]:
    """A word that all the names have, as from a zip's top folder, marks none of them."""
    marks = {name: len(_BY_PRODUCT.findall(stem(name))) for name in names}
    fewest = min(marks.values(), default=0)
    return [name for name, count in marks.items() if count == fewest]


def by_pattern(stems: Mapping[str, str]) -> list[dict[str, str]]:
    """Names with their stems, in groups whose stems differ only in their numbers."""
    groups = defaultdict[str, dict[str, str]](dict)
    for name, text in stems.items():
        groups[re.sub(r"\d+(\.\d+)?", "#", text)][name] = text
    return list(groups.values())


def parts_by_angle(names: Iterable[str]) -> dict[str, Part]:
    """The names in which one number takes only angles as values. A frame counter takes others.

    Where one run of names has all four angles, other names are left out.
    """
    plain, incomplete = {name: stem(name) for name in names}, dict[str, Part]()
    for spelling in _SPELLINGS:
        stems = plain
        if spelling:
            minus, plus = spelling
            stems = {n: re.sub(plus, "", re.sub(minus, "135", text)) for n, text in plain.items()}
            if stems == plain:
                continue
        complete = [parts for run in by_pattern(stems) if _angle_count(parts := _parts(run)) == 4]
        parts = complete[0] if len(complete) == 1 else _parts(stems)
        if _angle_count(parts) == 4:
            return parts
        incomplete = incomplete or parts
    return incomplete


def other_angles(names: Iterable[str]) -> list[float]:
    """Angles such as 0, 60 and 120: a number that crosses a half turn in even steps."""
    numbers = [re.findall(r"\d+(?:\.\d+)?", stem(name)) for name in names]
    columns = [sorted(set(map(float, column))) for column in zip(*numbers, strict=False)]
    # Beside a frame counter, many steps are still angles. Alone, they are more likely times.
    most = 36 if sum(len(column) > 1 for column in columns) > 1 else 8
    for values in columns:
        count = len({value % 180 for value in values})
        steps = {round(b - a) for a, b in pairwise(values)}
        if 3 <= count <= most and values[-1] <= 180 and steps <= {180 // count, -(-180 // count)}:
            return values
    return []


def named_by_angle(names: list[str]) -> set[str]:
    """The files or folders that are the angles of one clip."""
    if all(any(pair in name.casefold() for name in names) for pair in PHSPD_PAIRS):
        return {name for name in names if any(pair in name.casefold() for pair in PHSPD_PAIRS)}
    if _angle_count(parts := parts_by_angle(names)) > 2:
        return set(parts)
    frames = without_by_products(names)
    return set(frames) if other_angles(frames) else set()


def _parts(stems: Mapping[str, str]) -> dict[str, Part]:
    pieces = [re.split(r"(\d+)", text) for text in stems.values()]
    places = min(map(len, pieces), default=1)
    for place in (*range(1 - places, 0, 2), *range(1, places, 2)):
        values = {int(piece[place]) for piece in pieces}
        if len(values) > 1 and values <= set(ANGLES):
            return {
                name: Part(int(piece[place]), "".join([*piece[:place], "*", *piece[place + 1 :]]))
                for name, piece in zip(stems, pieces, strict=True)
            }
    return {}


def _angle_count(parts: Mapping[str, Part]) -> int:
    return len({part.angle for part in parts.values()})
