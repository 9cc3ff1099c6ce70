"""Checks marks against a recording's length, and finishes takes."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

from polaract.answers import Mark
from polaract.clips.reader import Clip
from polaract.clips.recording import partial_file
from polaract.errors import ClipError, InternalError, SettingError
from polaract.files import Stamp, size_bytes, stamp, sync
from polaract.labels.marks import SUFFIX, TAKES, Notes, clip_of_notes, write_notes
from polaract.labels.spans import FrameTimes
from polaract.storage.recordings import RecordingStore, StoredRecording, spelled

log = logging.getLogger(__name__)

MAX_MARKS = 10_000
OPEN_END_S = 1e9  # Where a mark ends while its action goes on.
_ROUNDING_S = 0.25
_HEADER_BYTES = 2000  # A file this small holds no frames worth keeping.


def length_s(recording: StoredRecording) -> float:
    return recording.notes.seconds or _measured_s(recording.clip, stamp(recording.path))


@lru_cache(maxsize=4096)
def _measured_s(clip: Clip, _stamp: Stamp) -> float:
    return round(FrameTimes.of(clip).length_s, 3)


def checked_marks(marks: Iterable[Mark], seconds: float) -> list[Mark]:
    """Returns them in order of time, or raises if teaching would refuse them."""
    marks = sorted(marks, key=lambda mark: mark.start_s)
    for mark in marks:
        if mark.end_s <= mark.start_s:
            raise SettingError(f"{_named(mark)} must end after it starts")
        if mark.start_s >= seconds or mark.end_s > seconds + _ROUNDING_S:
            raise SettingError(f"{_named(mark)} reaches past the recording's end, at {seconds:g} s")
    for first, second in pairwise(marks):
        if second.start_s < first.end_s:
            raise SettingError(f"{_named(second)} overlaps {_named(first)}")
    return within(marks, seconds)


def within(marks: Iterable[Mark], seconds: float) -> list[Mark]:
    """Cuts them to a recording's length, and drops those of which nothing is left."""
    return [
        Mark(label=spelled(mark.label), start_s=mark.start_s, end_s=min(mark.end_s, seconds))
        for mark in marks
        if mark.start_s < min(mark.end_s, seconds)
    ]


def unfinished_takes(store: RecordingStore) -> list[Path]:
    clips = map(clip_of_notes, store.folder.glob(f"{TAKES}/*{SUFFIX}"))
    return [clip for clip in clips if store.at(clip).notes.unfinished]


def finish_take(
    store: RecordingStore, path: Path, notes: Notes, seconds: float | None
) -> StoredRecording | None:
    """Without `seconds` its writer was killed or failed, and what it had written is kept."""
    with suppress(FileNotFoundError):
        sync(partial_file(path))
        partial_file(path).rename(path)
    try:
        seconds = seconds or round(float(Clip(path).times_s()[-1]), 3)
    except (ClipError, InternalError) as error:
        log.warning("A take can't be read: %s", error)
    if not seconds and size_bytes(path) < _HEADER_BYTES:
        store.discard(path)
        return None
    closed = [mark for mark in notes.marks if mark.end_s < OPEN_END_S]
    marks = within(notes.marks, seconds) if seconds else closed  # The take may yet be mended.
    ended = {"marks": marks, "seconds": seconds or None, "unfinished": False}
    write_notes(path, notes.model_copy(update=ended))
    return store.at(path)


def _named(mark: Mark) -> str:
    return f"the mark {mark.label} from {mark.start_s:g} to {mark.end_s:g} s"
