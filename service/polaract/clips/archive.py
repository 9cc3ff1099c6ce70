"""Telling a folder of clips from a folder that is one clip."""

from itertools import islice
from pathlib import Path

from polaract.clips.files import Entry, is_side_array, naming_faults, read_path
from polaract.clips.formats import STILLS
from polaract.clips.limits import Limits
from polaract.clips.names import holds_pixels, in_natural_order, is_clutter, named_by_angle
from polaract.errors import ClipError
from polaract.polarization.layouts import Layout

_PREVIEWS_A_CLIP = 8  # More single frames than that are a clip, and the rest are strays.


def find_clips(path: Path, layout: Layout | None) -> list[Path]:
    """At any depth. Pictures that lie beside clips, such as previews, are passed over."""
    if not path.is_dir():
        return [path]
    here = path.resolve()
    names = in_natural_order(
        child.name
        for child in path.iterdir()
        if holds_pixels(child.name) or (child.is_dir() and not is_clutter(child.name))
        if not (child.is_symlink() and here.is_relative_to(child.resolve()))
    )
    parts = [path / name for name in names if not _is_side_array(path / name)]
    within = [find_clips(part, layout) for part in parts]
    found = [clip for clips in within for clip in clips]
    if named_by_angle(names) and max(map(len, within), default=0) == 1:
        return [path]
    if found == parts and len(parts) == 1 < len(names):  # One array, with its rate beside it.
        return [path]
    frames = sum(_is_one_frame(part, layout) for part in {*parts} & {*found})
    if frames > _PREVIEWS_A_CLIP * (len(found) - frames):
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
