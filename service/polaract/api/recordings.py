"""Routes for the recordings that teach: listing, uploading, marking, relabelling and deleting."""

import asyncio
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from polaract.answers import DeletedRecording, Mark, RecordingReport, Unmarked
from polaract.api.playback import FindClip, add_playback_routes
from polaract.api.uploads import CLIP_BODY, QueryOptions, Spool, with_served_calibration
from polaract.clips import formats
from polaract.clips.limits import Limits
from polaract.clips.names import folder_of_label
from polaract.clips.options import ClipOptions
from polaract.clips.reader import Clip
from polaract.errors import ClipError, ConflictError, SettingError, UnknownFormatError
from polaract.labels.datasets import data_rows, find_manifest
from polaract.labels.manifest import folded
from polaract.labels.marks import Notes
from polaract.labels.spans import IGNORE
from polaract.polarization.layouts import Layout
from polaract.runtime.service import Service
from polaract.spreadsheet import BOM, csv_lines
from polaract.storage.marking import MAX_MARKS, checked_marks, length_s
from polaract.storage.recordings import RecordingStore, StoredRecording, relabelled, spelled

Format = Literal["json", "csv"]


def _label(text: str) -> str:
    label = unicodedata.normalize("NFC", " ".join(text.split()))
    if not label or not label.isprintable() or len(folder_of_label(label).encode()) > 200:
        raise ValueError("expected a short line of text")
    return spelled(label)


Label = Annotated[str, AfterValidator(_label)]


class NewMark(Mark):
    label: Label


class RecordingChange(BaseModel):
    """What is left out stays as it is."""

    model_config = ConfigDict(extra="forbid")

    label: Label | None = Field(default=None, description="Null makes it a take")
    marks: list[NewMark] = Field(default=[], max_length=MAX_MARKS)
    unmarked: Unmarked = "none"
    options: ClipOptions = ClipOptions.model_construct()
    revision: str | None = Field(default=None, description="As it was read. A stale one gives 409")


class OpenedRecording(RecordingReport):
    options: ClipOptions
    layout: Layout | None = None


class Recordings(BaseModel):
    folder: str = Field(description="What to give `polaract teach` as --data")
    labels: dict[str, int] = Field(description="How many examples each has: clips, and marks")
    manifest: str | None = Field(description="Yours, which decides on the clips without marks")
    recordings: list[RecordingReport]


class TrashListing(BaseModel):
    recordings: list[DeletedRecording]


def recording_routes(service: Service, spool: Spool) -> APIRouter:
    router, store = APIRouter(prefix="/v1/recordings", tags=["recordings"]), service.recordings
    # A recording to mark may be far longer than a clip to classify.
    limits = Limits(service.config.limits.pixels, unpacked_bytes=service.config.limits.upload_bytes)

    found = partial(found_in, store)

    @router.get("", response_model=Recordings, responses={200: {"content": {"text/csv": {}}}})
    def list_recordings(format: Format = "json") -> Recordings | Response:
        """As CSV it is a manifest of what teaching reads."""
        if format == "csv":
            return download("manifest.csv", iter([_manifest(store)]))
        listing, manifest = store.listing(), find_manifest(store.folder)
        return Recordings(
            folder=str(store.folder.resolve()),
            labels=_counted(_printable(x) for each in listing for x in each.example_labels),
            manifest=manifest.name if manifest else None,
            recordings=list(map(report_of, listing)),
        )

    @router.post("", status_code=201, openapi_extra=CLIP_BODY)
    async def upload(request: Request, options: QueryOptions) -> OpenedRecording:
        """Add a file as a take. If it only lacks an option, it is kept, and has a `problem`."""
        options = with_served_calibration(options, service.config)
        with spool.slot(request, service.data) as upload:
            await spool.receive(request, upload, raw=bool(options.frame_size))
            clip = Clip(upload.path, limits=limits, name=upload.name)
            await asyncio.to_thread(_check_readable_with_options, options.applied_to(clip))
            suffix = Path(upload.name).suffix.lower()
            suffix = suffix if suffix in formats.SUFFIXES else ".clip"
            notes = Notes(unmarked="none", options=options, source=upload.name)
            stored = await asyncio.to_thread(store.add_upload, upload.path, notes, suffix)
        return await asyncio.to_thread(opened, stored)

    @router.get("/deleted")
    def list_deleted() -> TrashListing:
        """What can still be restored, the newest first."""
        found = (DeletedRecording(**dict(report_of(x)), deleted=at) for at, x in store.deleted())
        return TrashListing(recordings=list(found))

    @router.get("/{id}")
    def get_recording(id: str) -> OpenedRecording:
        return opened(found(id))

    @router.patch("/{id}")
    def change(id: str, change: RecordingChange) -> OpenedRecording:
        """Mark, trim or relabel it, or say how to read it. One mark in a clip trims that."""
        if change.options.calibration:
            change.options = with_served_calibration(change.options, service.config)
        with store.changing:
            old = found(id)
            new = store.save(old, *_changed(old, change))
            if new.event_key and new.label and new.label != old.label:
                service.events.correct(new.event_key, new.label)
            return opened(new)

    @router.delete("/{id}", status_code=204)
    def delete(id: str) -> None:
        """Take it out of the training data. It can be restored for a day."""
        with store.changing:
            store.delete(found(id))

    @router.post("/{id}/restore")
    def restore(id: str) -> OpenedRecording:
        if recording := store.restore(id):
            return opened(recording)
        raise HTTPException(404, "the trash holds no such recording; it keeps each for a day")

    async def finder(id: str) -> FindClip:
        return lambda: found(id).clip

    add_playback_routes(router, finder)
    return router


def found_in(store: RecordingStore, id: str) -> StoredRecording:
    if (recording := store.find(id)) and not recording.notes.unfinished:
        return recording
    raise HTTPException(404, "there is no such recording; it was relabelled or deleted")


def report_of(stored: StoredRecording) -> RecordingReport:
    notes, made = stored.notes, None
    with suppress(OSError):  # Such as a link that leads nowhere.
        made = datetime.fromtimestamp(stored.path.stat().st_mtime, UTC)
    return RecordingReport(
        **notes.model_dump(include={"marks", "left_out", "unmarked", "source", "seconds"}),
        id=stored.id,
        revision=stored.revision,
        label=stored.label and _printable(stored.label),
        path=_printable(stored.name),
        made=made,
        warning=stored.problem or notes.warning,
    )


def opened(stored: StoredRecording) -> OpenedRecording:
    shown = OpenedRecording(**dict(report_of(stored)), options=stored.notes.options)
    try:
        shown.layout = layout_of(stored.clip, polarized=stored.label is None)
        shown.seconds = length_s(stored)
    except ClipError as error:
        shown.problem, shown.needs = (
            _printable(str(error).removeprefix(f"{stored.clip.name}: ")),
            error.needs,
        )
    return shown


def download(name: str, lines: Iterator[str]) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingResponse(lines, media_type="text/csv", headers=headers)


def _changed(old: StoredRecording, change: RecordingChange) -> tuple[str | None, Notes]:
    if old.problem:
        raise SettingError(old.problem)
    if change.revision not in (None, old.revision):
        raise ConflictError("the recording has been changed elsewhere since it was read")
    given, label = change.model_fields_set - {"revision"}, old.label
    notes = relabelled(old, change.label) if change.label else old.notes
    notes = notes.model_copy(update={name: getattr(change, name) for name in given - {"label"}})
    if "options" in given:
        notes = notes.model_copy(update={"seconds": None})
    if notes.marks:
        seconds = length_s(replace(old, notes=notes))
        marks = checked_marks(notes.marks, seconds)
        notes = notes.model_copy(update={"marks": marks, "seconds": seconds})
    left_out = {(x.start_s, x.end_s) for x in notes.marks if x.label == IGNORE}
    before = (x for x in (*old.notes.left_out, *old.notes.marks) if x.label != IGNORE)
    notes = notes.model_copy(
        update={"left_out": [x for x in before if (x.start_s, x.end_s) in left_out]}
    )
    if "label" in given:
        return change.label, notes
    marked = {mark.label for mark in notes.marks} - {IGNORE}
    if label and len(marked) == 1 and folded(label) != folded(only := marked.pop()):
        return only, notes  # A clip's folder keeps saying what it shows.
    return label, notes


def layout_of(clip: Clip, polarized: bool = False) -> Layout:
    with closing(clip.frames(polarized=polarized)) as frames:
        return next(frames).layout


def _check_readable_with_options(clip: Clip) -> None:
    """Raises unless the clip can be read, or only lacks an option."""
    try:
        layout_of(clip, polarized=True)
    except ClipError as error:
        if not error.needs or isinstance(error, UnknownFormatError):
            raise


def _counted(labels: Iterable[str]) -> dict[str, int]:
    """Walk and walk are one label, spelled as it first came."""
    spellings: dict[str, str] = {}
    counts = Counter[str]()
    for label, count in Counter(labels).items():
        counts[spellings.setdefault(folded(label), label)] += count
    return counts


def _manifest(store: RecordingStore) -> str:
    with store.changing:
        rows = [row.model_dump(exclude_defaults=True) for row in data_rows(Clip(store.folder))]
    columns = dict.fromkeys(["path", "label", "start", "end", *(x for row in rows for x in row)])
    columns.pop("origin", None)
    for row in rows:
        row["cell"] = ",".join(map(str, row.get("cell", [])))
        row["ranges"] = " ".join(f"{first}-{last}" for first, last in row.get("ranges", []))
    return BOM + csv_lines([columns, *([row.get(name) for name in columns] for row in rows)])


def _printable(text: str) -> str:
    """A file's name needn't be UTF-8, as JSON must."""
    return text.encode(errors="replace").decode()
