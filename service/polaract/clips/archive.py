"""Telling a folder of clips from a folder that is one clip."""

from itertools import islice
from pathlib import Path

from polaract.clips.files import Entry, is_side_array, naming_faults, read_path
from polaract.clips.formats import STILLS
from polaract.clips.limits import Limits
from polaract.clips.names import holds_pixels, in_natural_order, is_clutter, named_by_angle
from polaract.errors import ClipError
from polaract.polarization.layouts import Layout


def find_clips(path: Path, layout: Layout | None) -> list[Path]:
    """At any depth. Pictures that lie beside clips, such as previews, are passed over."""
    if not path.is_dir():
        return [path]
    names = in_natural_order(
        child.name
        for child in path.iterdir()
        if holds_pixels(child.name) or (child.is_dir() and not is_clutter(child.name))
    )
    if named_by_angle(names):
        return [path]
    parts = [path / name for name in names if not _is_side_array(path / name)]
    found = [clip for part in parts for clip in find_clips(part, layout)]
    if 2 * sum(_is_one_frame(part, layout) for part in {*parts} & {*found}) > len(found):
        return [path]
    if len(found) == 1 and len(parts) < len(names):  # One array, with its rate beside it.
        return [path]
    return [clip for clip in found if clip.suffix.lower() not in STILLS or clip.is_dir()]


def _is_side_array(path: Path) -> bool:
    return path.is_file() and is_side_array(path.name, Entry.at(path))


def _is_one_frame(path: Path, layout: Layout | None) -> bool:
    if path.is_file() and path.suffix.lower() not in (".npy", ".tif", ".tiff"):
        return path.suffix.lower() in STILLS
    try:
        with naming_faults(path):
            return len(list(islice(read_path(path, layout, Limits()), 2))) == 1
    except ClipError:
        return False
