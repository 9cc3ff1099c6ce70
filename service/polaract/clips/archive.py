"""Telling a folder of clips from a folder that is one clip."""

from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from polaract.clips import formats
from polaract.clips.faults import naming_faults
from polaract.clips.files import Entry, is_side_array, read_path
from polaract.clips.frame import Hints
from polaract.clips.names import (
    by_pattern,
    holds_pixels,
    in_natural_order,
    is_by_product,
    is_clutter,
    named_by_angle,
    stem,
)
from polaract.clips.reader import Clip
from polaract.errors import ClipError

_PREVIEWS_A_CLIP = 8  # More single frames than that are a clip, and the rest are strays.


@dataclass(frozen=True)
class Listing:
    clips: list[Path]
    passed_over: dict[Path, str] = field(default_factory=dict)  # Each with the reason.


def find_clips(path: Path, like: Clip | None = None) -> Listing:
    """The clips in a folder, at any depth, if each is read as `like` is.

    Whatever else it holds is passed over with a reason, except for hidden files and the like.
    """
    return _listing(path, (like or Clip(path)).hints(polarized=False))


def _listing(path: Path, hints: Hints) -> Listing:
    if not path.is_dir():
        return Listing([path])
    names = in_natural_order(child.name for child in path.iterdir() if not is_clutter(child.name))
    passed = {path / name: why for name in names if (why := _no_clip(path / name))}
    has_sides = any(holds_pixels(file.name) and file.is_file() for file in passed)
    within = {
        path / name: _listing(path / name, hints) for name in names if path / name not in passed
    }

    # Folders of pictures, such as thumbs/ and masks/, and not a label that has such a name.
    extras = [p for p, inner in within.items() if p.is_dir() and inner.clips == [p]]
    extras = [p for p in extras if is_by_product(p.name) and p.name.isalpha()]
    for extra in extras if len(extras) < len(within) else []:
        del within[extra]
        passed[extra] = "its name says that it was made from a clip"

    angles = {path / name for name in named_by_angle([part.name for part in within])}
    if angles and max(len(within[part].clips) for part in angles) == 1:
        beside = [inner for part, inner in within.items() if part not in angles]
        rest = _merged([Listing([], passed), *beside])
        made = {clip: "it lies beside a clip's angles" for clip in rest.clips if _is_extra(clip)}
        return Listing([path, *(c for c in rest.clips if c not in made)], rest.passed_over | made)

    found = _merged([Listing([], passed), *within.values()])
    if has_sides and len(within) == 1 and found.clips == list(within):  # An array and its rate.
        return Listing([path])
    frames = _single_frames([clip for clip in found.clips if clip in within], hints)
    if frames > _PREVIEWS_A_CLIP * (len(found.clips) - frames):
        return Listing([path])
    stills = {
        clip: "it is a single picture beside clips" for clip in found.clips if _is_still(clip)
    }
    return Listing([clip for clip in found.clips if clip not in stills], found.passed_over | stills)


def _merged(listings: list[Listing]) -> Listing:
    clips = [clip for listing in listings for clip in listing.clips]
    return Listing(clips, {p: why for each in listings for p, why in each.passed_over.items()})


def _no_clip(path: Path) -> str | None:
    """Why it is surely no clip. A file with a known suffix gets its error when it is read."""
    if path.is_dir():
        leads_back = path.is_symlink() and path.parent.resolve().is_relative_to(path.resolve())
        return "it is a link to a folder above" if leads_back else None
    if holds_pixels(path.name):
        with suppress(OSError):
            if not path.exists() or (path.is_file() and not is_side_array(Entry.at(path))):
                return None
            if path.is_file():
                return "it is an array too small to hold pictures"
            return "it is a pipe, socket or device"
        return None
    try:
        with Entry.at(path).open() as file:
            kind = formats.kind_of(file.read(formats.HEAD_BYTES))
    except OSError as error:
        return error.strerror
    except ClipError as error:
        return str(error).partition(":")[0]
    return None if kind in formats.VIDEOS else "its name has no suffix that polaract knows"


def _is_still(path: Path) -> bool:
    return path.suffix.lower() in formats.STILLS and not path.is_dir()


def _is_extra(path: Path) -> bool:
    return path.is_dir() or _is_still(path) or is_by_product(path.name)


def _single_frames(paths: list[Path], hints: Hints) -> int:
    """How many of the paths hold just one frame. Of those named alike, only two are opened."""
    by_name = {path.name: path for path in paths}
    patterns = {name: stem(name) + path.suffix for name, path in by_name.items()}
    runs = ([by_name[name] for name in run] for run in by_pattern(patterns))
    return sum(len(run) for run in runs if all(_is_one_frame(p, hints) for p in {run[0], run[-1]}))


def _is_one_frame(path: Path, hints: Hints) -> bool:
    suffix = path.suffix.lower()
    if not (path.is_dir() or suffix in formats.STACKS):
        return suffix in formats.STILLS
    if suffix in formats.RAW and not (hints.frame_size and hints.pixel_format):
        return True  # Then one error asks for those, in place of one for each frame.
    try:
        with naming_faults(path):
            return len(list(islice(read_path(path, hints), 2))) == 1
    except ClipError:
        return False
