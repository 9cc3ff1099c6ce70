"""From the names of a clip's files to its frames: which belong to it, in what order, and when."""

import fnmatch
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from itertools import accumulate, pairwise
from statistics import fmean, mean, median_low

from polaract.clips.names import (
    PHSPD_PAIRS,
    by_pattern,
    in_natural_order,
    other_angles,
    parts_by_angle,
    stem,
    without_by_products,
)
from polaract.errors import ClipError
from polaract.polarization.layouts import ANGLES

_NUMBER = r"(\d+(?:\.\d+)?)"
_DATE_AND_TIME = (
    r"(?<!\d)(20\d\d)[-_.]?(0[1-9]|1[0-2])[-_.]?(0[1-9]|[12]\d|3[01])[-_t ]{0,2}"
    r"([01]\d|2[0-3])[-_.:h]?([0-5]\d)[-_.:m]?([0-5]\d)\.?(\d+)?"
)
_TIME = r"(?<!\d)()()()([01]\d|2[0-3])[-:h]([0-5]\d)[-:m]([0-5]\d)(?:\.(\d+))?(?!\d)"
_CLOCK_FROM = 10**9  # A number above this is taken for seconds since some epoch.


@dataclass(frozen=True)
class Series:
    """Files in order of time. `slots` counts frame periods, and jumps where frames are missing."""

    names: list[str]
    slots: list[int]
    numbers: list[Decimal]  # Each file's counter or timestamp, if they have one.


def series_of(names: Iterable[str], wanted: str | None) -> list[Series]:
    """A clip's files: one series, one for each angle, or one for each of PHSPD's pairs."""
    stems = _chosen({name: stem(name) for name in names}, wanted)
    if any(pair in text for text in stems.values() for pair in PHSPD_PAIRS):
        groups = {
            pair: {name: text.replace(pair, "*") for name, text in stems.items() if pair in text}
            for pair in PHSPD_PAIRS
        }
    elif parts := parts_by_angle(stems):
        groups = {
            f"angle {angle}": {
                name: part.rest for name, part in parts.items() if part.angle == angle
            }
            for angle in ANGLES
        }
    else:
        _check_angles(list(stems))
        groups = {"": stems}
    _check_complete(groups)
    series = {title: _ordered(group, join=wanted == "*") for title, group in groups.items()}
    _check_same_frames(series)
    return list(series.values())


def slots_of(numbers: Sequence[Decimal]) -> list[int]:
    """Rising counters or timestamps, in any unit, as counts of their usual step."""
    steps = [b - a for a, b in pairwise(numbers)]
    if not steps:
        return [0] * len(numbers)
    least, usual = min(steps), median_low(steps)
    if usual <= 3 * least and not any(step % least for step in steps):
        return [int((number - numbers[0]) / least) for number in numbers]
    # Timestamps jitter, so only a clear pause counts.
    longest = 5 * usual / 2
    period = mean(step for step in steps if step <= longest)
    return [0, *accumulate(round(step / period) if step > longest else 1 for step in steps)]


def _chosen(stems: dict[str, str], wanted: str | None) -> dict[str, str]:
    if not stems:
        raise ClipError("it is empty of pictures, arrays and videos")
    if wanted:
        text = stem(wanted).replace("[", "[[]")
        for pattern in (text, f"*/{text}", f"*{text}*"):
            if found := {n: s for n, s in stems.items() if fnmatch.fnmatchcase(s, pattern)}:
                stems = found
                break
        else:
            raise ClipError(
                f"it has no series {wanted}, only {_listed(by_pattern(stems))}", ["series"]
            )
    stems = {name: stems[name] for name in without_by_products(stems)}
    [(text, count)] = Counter(stems.values()).most_common(1)
    if count > 1:
        raise ClipError(f"it holds {text} in two formats; take one out")
    return stems


def _check_angles(names: list[str]) -> None:
    if angles := other_angles(names):
        raise ClipError(
            f"its files are named for the angles {', '.join(f'{angle:g}' for angle in angles)}, "
            "and polaract needs 0, 45, 90 and 135"
        )


def _ordered(stems: Mapping[str, str], join: bool) -> Series:
    """One series has a number that rises from each file to the next. `join` makes one of any."""
    timed = _with_seconds(stems)
    runs = by_pattern(timed)
    if len(runs) == 1:
        pieces = [re.split(_NUMBER, text)[1::2] for text in timed.values()]
        columns = [_values(texts) for texts in zip(*pieces, strict=True) if len(set(texts)) > 1]
        rows = sorted(zip(*_with_fractions(columns), stems, strict=True))
        *columns_in_order, names = map(list, zip(*rows, strict=True))
        rising = [c for c in columns_in_order if all(a < b for a, b in pairwise(c))]
        if rising:
            # A counter is surer than a timestamp.
            counters = [c for c in rising if any(b - a == 1 for a, b in pairwise(c))]
            numbers = (counters or rising)[-1]
            return Series(names, slots_of(numbers), numbers)
    one_folder = len({text.rpartition("/")[0] for text in stems.values()}) == 1
    if join or (len(runs) == len(stems) and one_folder):
        return Series(in_natural_order(stems), list(range(len(stems))), [])
    if len(runs) > 1:
        raise _several(by_pattern(stems))
    raise _several_by_number(stems, timed)


def _with_seconds(stems: Mapping[str, str]) -> Mapping[str, str]:
    """Dates and times of day as seconds, so that a new minute is no jump."""

    def seconds(match: re.Match[str]) -> str:
        year, month, day, hours, minutes, secs = (int(part or 1) for part in match.groups()[:6])
        days = date(max(year, 2000), month, 1).toordinal() + day
        whole = ((days * 24 + hours) * 60 + minutes) * 60 + secs
        return f"{whole}.{match[7]}" if match[7] else str(whole)

    for clock in (_DATE_AND_TIME, _TIME):
        if all(re.search(clock, text) for text in stems.values()):
            return {name: re.sub(clock, seconds, text) for name, text in stems.items()}
    return stems


def _values(texts: Sequence[str]) -> list[Decimal]:
    """ROS writes seconds.nanoseconds without padding, so its 7.5 comes before 7.25."""
    decimals, parts = list(map(Decimal, texts)), [text.partition(".")[::2] for text in texts]
    width = max(len(fraction) for _, fraction in parts)
    long = [fraction for _, fraction in parts if len(fraction) > 1]
    if all(len(fraction) == width for _, fraction in parts) or any(f[0] == "0" for f in long):
        return decimals
    padded = [Decimal(f"{whole}.{fraction.zfill(width)}") for whole, fraction in parts]
    return padded if any(f[-1] == "0" for f in long) else max(decimals, padded, key=_evenness)


def _evenness(values: list[Decimal]) -> float:
    steps = [float(b - a) for a, b in pairwise(sorted(values))]
    return fmean(map(math.log, steps)) - math.log(fmean(steps)) if min(steps) else -math.inf


def _with_fractions(columns: list[list[Decimal]]) -> list[list[Decimal]]:
    """A clock's seconds, and after them a number that starts again with each second, as one."""
    if len(columns) < 2 or min(columns[0]) < _CLOCK_FROM:
        return columns
    seconds, within = columns[:2]
    steps = [b - a for a, b in pairwise(sorted(set(seconds)))]
    if min(steps, default=0) != 1:
        return columns
    whole = max(within) + 1
    return [[s + w / whole for s, w in zip(seconds, within, strict=True)], *columns[1:]]


def _several_by_number(stems: Mapping[str, str], timed: Mapping[str, str]) -> ClipError:
    """The number with the fewest values tells the series apart, as a camera's or a take's does."""
    columns = list(zip(*(re.findall(_NUMBER, text) for text in timed.values()), strict=True))
    rarest = min((c for c in columns if len(set(c)) > 1), key=lambda column: len(set(column)))
    runs = defaultdict[str, dict[str, str]](dict)
    for value, (name, text) in zip(rarest, stems.items(), strict=True):
        runs[value][name] = text
    fours = any(set(map(Decimal, column)) in ({0, 1, 2, 3}, {1, 2, 3, 4}) for column in columns)
    advice = ". If a number counts the angles, write 0, 45, 90 and 135 in its place"
    return _several(list(runs.values()), advice * fours)


def _several(runs: list[dict[str, str]], advice: str = "") -> ClipError:
    return ClipError(
        f"it holds more than one series: {_listed(runs)}; give series as one of those, "
        f"or as * if they are all one clip{advice}",
        needs=["series"],
    )


def _listed(runs: list[dict[str, str]]) -> str:
    """Each run as its names' pattern, with * for the numbers that change."""

    def pattern(run: dict[str, str]) -> str:
        columns = zip(*(re.split(_NUMBER, text) for text in run.values()), strict=False)
        return "".join(column[0] if len(set(column)) == 1 else "*" for column in columns)

    patterns = in_natural_order(map(pattern, runs))
    return ", ".join(patterns[:8]) + (f" and {len(patterns) - 8} more" if patterns[8:] else "")


def _check_complete(groups: Mapping[str, Mapping[str, str]]) -> None:
    most = max(map(len, groups.values()))
    for title, group in groups.items():
        if not group:
            raise ClipError(f"{title} is missing: no file or folder is named for it")
        if len(group) < most:
            raise ClipError(f"{title} is missing frames: it has {len(group)}, and another {most}")


def _check_same_frames(series: Mapping[str, Series]) -> None:
    """Where no two angles share a number, the numbers are timestamps, and can't be compared."""
    everyone = Counter(number for one in series.values() for number in one.numbers)
    if max(everyone.values(), default=0) > 1:
        for title, one in series.items():
            if lacking := everyone.keys() - one.numbers:
                raise ClipError(f"{title} is missing frame {min(lacking)}")
