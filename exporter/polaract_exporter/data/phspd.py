"""HumanAct12's clip names, which point into the polarization videos of PHSPD."""

import re
from functools import cache
from pathlib import Path

from polaract.errors import SettingError

PHSPD_FPS = 13.0

_CLASSES = (
    *("warm_up", "walk", "run", "jump", "drink", "lift_dumbbell"),
    *("sit", "eat", "turn_steering_wheel", "phone", "boxing", "throw"),
)
_NAME = re.compile(r"P(\d\d)G(\d\d)R(\d\d)F(\d{4})T(\d{4})A(0[1-9]|1[0-2])\d\d")


def humanact12_clip(root: Path, name: str) -> tuple[Path, str, str, range] | None:
    """The take's folder, the label, the subject and the span of frames."""
    if not (match := _NAME.fullmatch(name)):
        return None
    subject, group, take, first, last, action = map(int, match.groups())
    folder = root / "polarization_images" / f"subject{subject:02}_group{group}_time{take}"
    # The name gives the numbers in the files' names, which needn't start at 0 or be unbroken.
    places = [i for i, number in enumerate(_frame_numbers(folder)) if first <= number <= last]
    if not places:
        raise SettingError(f"{name}: {folder} has none of the frames {first} to {last}")
    span = range(places[0], places[-1] + 1)
    return folder.resolve(), _CLASSES[action - 1], f"subject{subject:02}", span


@cache
def _frame_numbers(folder: Path) -> list[int]:
    return sorted(int(path.stem.rpartition("_")[2]) for path in folder.glob("polar0-45_*.jpg"))
