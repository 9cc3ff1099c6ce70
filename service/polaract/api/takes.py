"""Routes that record from a camera: a clip of a fixed length, or a take that runs until stopped."""

import asyncio
import math
from concurrent.futures import wait

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, ConfigDict, Field

from polaract.answers import RecordingReport, TakeReport
from polaract.api.cameras import take_snapshot
from polaract.api.problems import named
from polaract.api.recordings import Label, OpenedRecording, opened, report_of
from polaract.capture.protocol import RecordOrder, TakeSnapshot
from polaract.capture.recorder import RecordingSummary
from polaract.errors import CameraError, PolaractError, StorageError
from polaract.runtime.camera import Camera
from polaract.runtime.plans import NO_MODEL_FPS
from polaract.runtime.service import Service
from polaract.runtime.takes import Take, Takes, source_name
from polaract.settings import Positive, WxH

MAX_SECONDS = 600
_FINISHING_S = 45


class TakeRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    zone: str | None = Field(default=None, description="To record only that zone")
    size: WxH | None = Field(default=None, description="WxH that each plane is to fit in")
    fps: Positive | None = Field(default=None, le=1000, description="At most the camera's")


class ClipRequest(TakeRequest):
    label: Label
    seconds: Positive = Field(le=MAX_SECONDS, description="For longer, start a take")


class NewRecording(RecordingReport):
    frames: int
    seconds: float = Field(description="Less than was asked for, if the frames stopped")
    dropped: int = Field(description="Frames that the disk or the processor was too slow for")
    width: int
    height: int


class MarkRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    label: Label | None = Field(description="What happens from now on, or null for nothing")


class TakeReports(BaseModel):
    takes: list[TakeReport]


def take_routes(service: Service, takes: Takes) -> APIRouter:
    router, store = APIRouter(prefix="/v1", tags=["recordings"]), service.recordings

    def running(id: str) -> Take:
        if take := takes.get(id):
            return take
        raise HTTPException(404, "no such take is running; if it has ended, it is a recording")

    async def planned(
        camera: Camera, order: TakeRequest, label: str | None, seconds: float
    ) -> RecordOrder:
        box = named(camera.config.zones, order.zone, "zone").box if order.zone else None
        size, fps = order.size or camera.config.recording.size, _rate(camera, order)
        _, height, width = (await take_snapshot(camera, TakeSnapshot(size, box))).planes.shape
        # A take needs room for its first seconds, and ends by itself when the disk runs short.
        wanted_bytes = (10 if math.isinf(seconds) else seconds) * fps * 4 * width * height * 2
        await asyncio.to_thread(service.data.make_room, wanted_bytes)
        path = await asyncio.to_thread(store.new_path, label, source_name(camera.id, order.zone))
        return RecordOrder(path, seconds, fps, size, box)

    @router.post("/cameras/{id}/recordings", status_code=201)
    async def record(id: str, order: ClipRequest) -> NewRecording:
        """Record from now on. The answer comes when the file is whole."""
        camera = named(service.cameras, id, "camera")
        request = await planned(camera, order, order.label, order.seconds)
        try:
            summary: RecordingSummary = await asyncio.wrap_future(camera.worker.request(request))
        except PolaractError:
            store.discard(request.path)
            raise
        camera.health.report.frames_unrecorded += summary.dropped
        return NewRecording(**dict(report_of(store.at(request.path))) | vars(summary))

    @router.post("/cameras/{id}/takes", status_code=201)
    async def start_take(id: str, order: TakeRequest | None = None) -> TakeReport:
        """Record until the take is stopped, the frames stop or the disk is nearly full."""
        camera, order = named(service.cameras, id, "camera"), order or TakeRequest()
        request = await planned(camera, order, None, math.inf)
        return (await asyncio.to_thread(takes.start, camera, order.zone, request)).report()

    @router.get("/takes")
    async def list_takes() -> TakeReports:
        """Those that are running."""
        return TakeReports(takes=takes.reports())

    @router.post("/takes/{id}/marks")
    def mark(id: str, action: MarkRequest) -> TakeReport:
        """End the open mark, and start one if a label is given. Both fall on the newest frame."""
        (take := running(id)).mark(action.label)
        return take.report()

    @router.post("/takes/{id}/stop")
    def stop_take(id: str) -> OpenedRecording:
        (take := running(id)).stop()
        if not wait([take.done], _FINISHING_S).done:
            raise StorageError("the disk is full or failing; the take is listed once that clears")
        if stored := take.done.result():
            return opened(stored)
        raise CameraError("the take ended before its second frame, so nothing was kept")

    return router


def _rate(camera: Camera, order: TakeRequest) -> float:
    """Unless one is asked for, it is a multiple of the model's, so that it holds those frames."""
    sent_fps, zones = camera.health.report.fps, camera.plan.zones if camera.plan else []
    if order.fps and 0 < sent_fps < 0.9 * order.fps:
        detail = f"{camera.id} sends {sent_fps:g} fps; its `recording.fps` setting raises that"
        raise HTTPException(422, detail)
    rates = [
        zone.model.card.fps for zone in zones if zone.model and order.zone in (None, zone.name)
    ]
    model_fps = max(rates, default=NO_MODEL_FPS)
    fps = (
        order.fps or camera.config.recording.fps or math.ceil(NO_MODEL_FPS / model_fps) * model_fps
    )
    return min(fps, 1.5 * sent_fps or fps)  # At that rate each of the camera's frames is kept.
