"""Routes for past events: listing, counting, replaying and correcting them."""

import json
import threading
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import partial
from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from fastapi import APIRouter, Depends, HTTPException, Query, Response
from fastapi import Path as PathParameter
from fastapi.responses import FileResponse
from pydantic import BaseModel, ConfigDict, Field

from polaract.answers import Mark
from polaract.api.metrics import Metrics
from polaract.api.playback import FindClip, add_playback_routes
from polaract.api.recordings import Format, Label, download, layout_of
from polaract.clips.preview import webm
from polaract.clips.reader import Clip
from polaract.clips.recording import event_start_s
from polaract.labels.marks import Notes
from polaract.labels.spans import FrameTimes
from polaract.polarization.layouts import Layout
from polaract.polarization.views import View
from polaract.runtime.service import Service
from polaract.runtime.takes import source_name
from polaract.schemas import EventCount, EventCounts, EventMessage, EventPage, PastEvent
from polaract.spreadsheet import BOM, csv_lines
from polaract.storage.events import EventFilter, EventStore
from polaract.storage.marking import within

Id = Annotated[int, PathParameter(ge=1, lt=2**63)]

_TEXT_COLUMNS = ("id", "camera", "zone", "model", "label", "corrected")


class EventCorrection(BaseModel):
    model_config = ConfigDict(extra="forbid")

    label: Label


class EventClipInfo(BaseModel):
    seconds: float
    layout: Layout
    start_s: float | None = Field(description="The action's. Null in a clip of version 0.1.0")
    end_s: float | None

    @classmethod
    def of(cls, event: EventMessage, path: Path) -> "EventClipInfo":
        seconds, layout = round(FrameTimes.of(Clip(path)).length_s, 3), layout_of(Clip(path))
        if (start_s := event_start_s(path)) is None or event.end is None:
            return cls(seconds=seconds, layout=layout, start_s=None, end_s=None)
        end_s = min(round(start_s + (event.end - event.start).total_seconds(), 3), seconds)
        return cls(seconds=seconds, layout=layout, start_s=max(start_s, 0), end_s=max(end_s, 0))


async def _time_zone(
    timezone: Annotated[str | None, Query(description="Such as Australia/Sydney. Else UTC")] = None,
) -> tzinfo:
    try:
        return UTC if timezone is None else ZoneInfo(timezone)
    except (KeyError, ValueError, OSError):
        raise HTTPException(422, "timezone: expected a name such as Europe/Oslo") from None


TimeZone = Annotated[tzinfo, Depends(_time_zone)]


async def _filter(
    local: TimeZone,
    camera: str | None = None,
    zone: str | None = None,
    label: str | None = None,
    final_label: Annotated[
        str | None, Query(description="The corrected label, or else the model's")
    ] = None,
    since: Annotated[datetime | None, Query(description="Without an offset, in `timezone`")] = None,
    until: datetime | None = None,
    before: Annotated[int | None, Query(ge=1, lt=2**63, description="An event's id")] = None,
    reviewed: Annotated[bool | None, Query(description="Confirmed or corrected, or not")] = None,
) -> EventFilter:
    since_s, until_s = (
        x.replace(tzinfo=x.tzinfo or local).timestamp() if x else None for x in (since, until)
    )
    return EventFilter(None, before, camera, zone, label, since_s, until_s, final_label, reviewed)


Wanted = Annotated[EventFilter, Depends(_filter)]


def event_routes(service: Service, metrics: Metrics) -> APIRouter:
    router = APIRouter(prefix="/v1/events", tags=["events"])
    store, recordings = service.events, service.recordings
    encoding = threading.Lock()

    def shown(event: EventMessage) -> PastEvent:
        return PastEvent(**dict(event), clip=recordings.clip_of(event) is not None)

    def clip_of(event: EventMessage) -> Path:
        if clip := recordings.clip_of(event):
            return clip
        cause = "it has expired, or events.clips.keep is off" if event.end else "it hasn't ended"
        cause = "it was withdrawn" if event.withdrawn else cause
        cause = "it was deleted from the recordings" if event.corrected else cause
        raise HTTPException(404, f"event {event.id} has no clip: {cause}")

    @router.get("", response_model=EventPage, responses={200: {"content": {"text/csv": {}}}})
    def list_events(
        wanted: Wanted,
        local: TimeZone,
        limit: Annotated[int, Query(ge=1, le=1000)] = 100,
        format: Format = "json",
    ) -> EventPage | Response:
        """The newest first. `since` and `until` keep those that overlap that time.

        As CSV it gives all that match, whatever the limit, with its times in `timezone`.
        """
        if format == "csv":
            return download("events.csv", _as_csv(store, wanted, local))
        found = store.events(limit + 1, wanted)
        more = found[limit - 1].id if len(found) > limit else None
        return EventPage(events=list(map(shown, found[:limit])), next=more)

    @router.get("/counts", response_model=EventCounts)
    def count_events(
        wanted: Wanted,
        local: TimeZone,
        by: Literal["hour", "day"] = "hour",
        utc_offset_minutes: Annotated[int, Query(ge=-840, le=840, multiple_of=15)] = 0,
        format: Format = "json",
    ) -> EventCounts | Response:
        """How many events started in each hour or day, and how long they lasted in all."""
        if utc_offset_minutes and local is not UTC:
            raise HTTPException(422, "give timezone or utc_offset_minutes, not both")
        local = timezone(timedelta(minutes=utc_offset_minutes)) if utc_offset_minutes else local
        rows = [
            (datetime.fromtimestamp(period_s, local), *names, count, round(seconds, 3))
            for period_s, *names, count, seconds in store.counts(
                partial(_start_of, by, local), wanted
            )
        ]
        columns = list(EventCount.model_fields)
        if format == "csv":
            return download("event-counts.csv", iter([BOM + csv_lines([columns, *rows])]))
        counts = [dict(zip(columns, row, strict=True)) for row in rows]
        return EventCounts.model_validate({"counts": counts})

    @router.get("/{id}")
    def get_event(id: Id) -> PastEvent:
        if not (found := store.events(1, EventFilter(id=id))):
            raise HTTPException(404, f"there is no event {id}")
        return shown(found[0])

    @router.delete("/{id}", status_code=204)
    def erase(id: Id) -> None:
        """Erase it for good, with its clip, also if that has become an example."""
        with recordings.changing:
            if not (event := get_event(id)).end:
                raise HTTPException(
                    409, f"event {id} is still going on; erase it once it has ended"
                )
            service.erase_event(event)

    @router.get("/{id}/clip", response_class=FileResponse)
    def get_clip(id: Id) -> FileResponse:
        """The action and the seconds around it, as a lossless recording."""
        return FileResponse(clip_of(get_event(id)), filename=f"event_{id}.mkv")

    @router.get("/{id}/replay", response_class=Response)
    def replay(id: Id, view: View = View.INTENSITY) -> Response:
        """The clip as a WebM video, which a browser can show."""
        with encoding:
            frames = Clip(clip_of(get_event(id))).frames(polarized=False)
            return Response(webm(frames, view), media_type="video/webm")

    @router.put("/{id}/label")
    def correct(id: Id, correction: EventCorrection) -> PastEvent:
        """Confirm or correct it. Its clip becomes a recording, marked with the event's span."""
        with recordings.changing:
            event = get_event(id)
            clip = clip_of(event)
            footage, model = EventClipInfo.of(event, clip), service.registry.models.get(event.model)
            label = store.correct(event.key, correction.label, model.card.labels if model else ())
            recordings.keep_event_clip(clip, event.key, label, _marked(event, footage, label))
        metrics.count_correction(event, label)
        return get_event(id)

    @router.get("/{id}/footage")
    def get_footage(id: Id) -> EventClipInfo:
        """How long the clip is, and where in it the action lies."""
        return EventClipInfo.of(event := get_event(id), clip_of(event))

    async def finder(id: Id) -> FindClip:
        return lambda: Clip(clip_of(get_event(id)))

    add_playback_routes(router, finder)
    return router


def _marked(event: EventMessage, footage: EventClipInfo, label: str) -> Notes:
    """The seconds around the action are left out, since another may lie there."""
    mark = Mark(label=label, start_s=footage.start_s or 0, end_s=footage.end_s or 0)
    source = source_name(event.camera, event.zone)
    return Notes(marks=within([mark], footage.seconds), source=source, seconds=footage.seconds)


def _as_csv(store: EventStore, wanted: EventFilter, local: tzinfo) -> Iterator[str]:
    def iso(unix_s: float) -> str:
        return datetime.fromtimestamp(round(unix_s, 3), local).isoformat(timespec="milliseconds")

    others = "score", "start", "end", "seconds", "reason", "key", "final_label", "doubts"
    yield BOM + csv_lines([[*_TEXT_COLUMNS, *others]])
    for rows in store.pages(wanted):
        lines = []
        for row in rows:
            start_s, end_s, ended = row["start_s"], row["last_s"], row["phase"] == "end"
            end = (iso(end_s), round(end_s - start_s, 3)) if ended else (None, None)
            names = (row[column] for column in _TEXT_COLUMNS)
            last = row["corrected"] or row["label"], " ".join(json.loads(row["doubts"]))
            score = round(row["score"], 4)
            lines.append([*names, score, iso(start_s), *end, row["reason"], row["key"], *last])
        yield csv_lines(lines)


def _start_of(period: Literal["hour", "day"], local: tzinfo, unix_s: float) -> float:
    """When the hour or the day began there, by the clocks of that date."""
    moment = datetime.fromtimestamp(unix_s, local).replace(minute=0)
    return (moment.replace(hour=0, fold=0) if period == "day" else moment).timestamp()
