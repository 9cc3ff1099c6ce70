"""Routes by which a model gets better: clips to review, and marks that it suggests."""

import asyncio
import threading

from fastapi import APIRouter, HTTPException, Request
from pydantic import BaseModel, ConfigDict, Field

from polaract.answers import Mark, RecordingReport, ReviewClip, Suggestion
from polaract.api.events import EventCorrection
from polaract.api.playback import FindClip, add_playback_routes
from polaract.api.problems import named
from polaract.api.recordings import OpenedRecording, found_in, layout_of, opened, report_of
from polaract.clips.reader import Clip
from polaract.labels.marks import Notes
from polaract.polarization.layouts import Layout
from polaract.runtime.service import Service
from polaract.runtime.takes import source_name
from polaract.runtime.teaching import Teacher


class Review(BaseModel):
    clips: list[ReviewClip] = Field(description="The most useful first, and alike ones together")


class OpenedClip(ReviewClip):
    layout: Layout


class SuggestionRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    model: str | None = Field(default=None, description="Else one is taught from its own marks")


class Suggestions(BaseModel):
    suggestions: list[Suggestion] = Field(description="The labels take turns, the least sure first")
    recording: OpenedRecording


def review_routes(service: Service, teacher: Teacher) -> APIRouter:
    router, store = APIRouter(tags=["teaching"]), service.recordings
    clips = APIRouter(prefix="/v1/review")

    def waiting(id: str) -> ReviewClip:
        if clip := service.review.get(id):
            return clip
        raise HTTPException(404, "that clip no longer waits; it was settled, or has expired")

    @clips.get("")
    def list_clips() -> Review:
        """What moved, but was `unknown` or doubtful. They are kept where events keep clips."""
        return Review(clips=service.review.in_order())

    @clips.get("/{id}")
    def get_clip(id: str) -> OpenedClip:
        return OpenedClip(**dict(waiting(id)), layout=layout_of(Clip(service.review.path(id))))

    @clips.put("/{id}/label")
    def settle(id: str, answer: EventCorrection) -> RecordingReport:
        """Say what it shows. It becomes a recording, in which the doubtful part is marked so."""
        with store.changing:
            clip = waiting(id)
            mark = Mark(label=answer.label, start_s=clip.start_s, end_s=clip.end_s)
            notes = Notes(marks=[mark], source=source_name(clip.camera, clip.zone))
            kept = store.add_example(service.review.path(id), answer.label, notes)
            service.review.remove(id)
            return report_of(kept)

    @clips.delete("/{id}", status_code=204)
    def discard(id: str) -> None:
        """Erase it, and teach nothing from it."""
        service.review.remove(waiting(id).id)

    async def finder(id: str) -> FindClip:
        return lambda: Clip(service.review.path(waiting(id).id))

    add_playback_routes(clips, finder)
    router.include_router(clips)

    @router.post("/v1/recordings/{id}/suggestions")
    async def suggest(
        request: Request, id: str, asked: SuggestionRequest | None = None
    ) -> Suggestions:
        """Find actions that have no mark yet. None is stored: PATCH those that a person accepts.

        From now on, the recording's unmarked time is left out of teaching.
        """
        bundle, abandoned = None, threading.Event()
        if asked and asked.model is not None:
            named(service.registry.models, asked.model, "model")
            bundle = service.registry.place_of(asked.model)

        def work() -> Suggestions:
            found = teacher.suggest(found_in(store, id), bundle, abandoned)
            with store.changing:
                now = found_in(store, id)
                notes = now.notes.model_copy(update={"unmarked": "ignore"})
                return Suggestions(
                    suggestions=found, recording=opened(store.save(now, now.label, notes))
                )

        leaving = asyncio.ensure_future(request.receive())
        leaving.add_done_callback(lambda _: abandoned.set())
        try:
            return await asyncio.to_thread(work)
        finally:
            leaving.cancel()

    return router
