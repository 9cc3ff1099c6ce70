"""Routes for labelled recordings."""

import asyncio
import unicodedata
from typing import Annotated

from fastapi import APIRouter, HTTPException
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from polaract.api.cameras import look
from polaract.api.problems import named
from polaract.clips.names import folder_of_label
from polaract.live.camera import NO_MODEL_FPS
from polaract.live.recorder import Tally
from polaract.live.reports import Record, TakeSnapshot
from polaract.live.service import Service
from polaract.settings import Positive, WxH

MAX_SECONDS = 600


def _label(text: str) -> str:
    label = unicodedata.normalize("NFC", " ".join(text.split()))
    if not label or not label.isprintable() or len(folder_of_label(label).encode()) > 200:
        raise ValueError("expected a short line of text")
    return label


Label = Annotated[str, AfterValidator(_label)]


class Order(BaseModel):
    model_config = ConfigDict(extra="forbid")

    label: Label
    seconds: Positive = Field(le=MAX_SECONDS)
    size: WxH | None = Field(default=None, description="WxH that each plane is to fit in")
    fps: Positive | None = Field(default=None, le=1000, description="At most the camera's")


class Recording(BaseModel):
    label: str
    path: str = Field(description="Within the recordings' folder")


class NewRecording(Recording):
    frames: int
    seconds: float = Field(description="Less than was asked for, if the frames stopped")
    dropped: int = Field(description="Frames that the disk or the processor was too slow for")
    width: int
    height: int


class Recordings(BaseModel):
    folder: str = Field(description="What to give `polaract-exporter train` as --data")
    labels: dict[str, int] = Field(description="How many clips each has")
    recordings: list[Recording]


def recording_routes(service: Service) -> APIRouter:
    router, library = APIRouter(prefix="/v1", tags=["recordings"]), service.library

    @router.get("/recordings")
    def list_recordings() -> Recordings:
        found = library.listing()
        return Recordings(
            folder=str(library.recordings.resolve()),
            labels={label: len(paths) for label, paths in found.items()},
            recordings=[
                Recording(label=label, path=str(path.relative_to(library.recordings)))
                for label, paths in found.items()
                for path in paths
            ],
        )

    @router.post("/cameras/{id}/recordings", status_code=201)
    async def record(id: str, order: Order) -> NewRecording:
        """Record from now on. The answer comes when the file is whole."""
        camera = named(service.cameras, id, "camera")
        settings, report = camera.config.recording, camera.health.report
        box, fps = order.size or settings.size, order.fps or settings.fps or NO_MODEL_FPS
        if order.fps and 0 < report.fps < 0.9 * order.fps:
            detail = f"{id} sends {report.fps:g} fps; its `recording.fps` setting raises that"
            raise HTTPException(422, detail)
        fps = min(fps, 1.5 * report.fps or fps)
        _, height, width = (await look(camera, TakeSnapshot(box))).planes.shape
        library.check_room(order.seconds * fps * 4 * width * height * 2)
        path = library.new_recording(order.label, id)
        request = Record(path, order.seconds, fps, box)
        tally: Tally = await asyncio.wrap_future(camera.line.ask(request))
        report.frames_unrecorded += tally.dropped
        name = str(path.relative_to(library.recordings))
        return NewRecording(label=order.label, path=name, **vars(tally))

    return router
