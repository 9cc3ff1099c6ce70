"""Routes for cameras."""

import asyncio
import io
from typing import Annotated, Literal, TypeAlias

import numpy as np
from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import BaseModel, ConfigDict, Field

from polaract.api.problems import named
from polaract.capture.protocol import Snapshot, TakeSnapshot
from polaract.clips.preview import preview_jpeg
from polaract.config import Masks, Zones
from polaract.polarization.boxes import Box
from polaract.polarization.exposure import Exposure
from polaract.polarization.layouts import Cell, Layout
from polaract.polarization.reduce import Size
from polaract.polarization.stokes import aop_degrees, dop, stokes
from polaract.polarization.views import View, exposure_picture, jpeg, png, render
from polaract.runtime.camera import Camera
from polaract.runtime.service import Service, masks_revision, zones_revision
from polaract.schemas import CameraReport

SNAPSHOT_WAIT_S = 5.0
PREVIEW_SIZE, TILE_SIZE = Size(640, 540), Size(320, 270)

SnapshotView: TypeAlias = View | Literal["exposure", "raw", "sensor"]


class Cameras(BaseModel):
    cameras: list[CameraReport]


class Choice(BaseModel):
    model_config = ConfigDict(extra="forbid")

    model: str | None


class CameraZones(BaseModel):
    model_config = ConfigDict(extra="forbid")

    zones: Zones
    revision: str | None = Field(default=None, description="As it was read. A stale one gives 409")


class CameraMasks(BaseModel):
    model_config = ConfigDict(extra="forbid")

    masks: Masks = Field(description="Each as X, Y, W, H in fractions of the picture")
    revision: str | None = Field(default=None, description="As it was read. A stale one gives 409")


class ChangedCamera(CameraReport):
    revision: str = Field(description="Of its zones")


class RegionReading(BaseModel):
    aop: float = Field(description="In degrees, of the region's mean light")
    dop: float
    angles: list[float] = Field(description="The means at 0, 45, 90 and 135 degrees")
    clipped: float = Field(description="The share of the region")
    dark: float = Field(description="The share that is too dark for its DoP to mean anything")
    exposure: Literal["shorter", "longer"] | None = Field(description="Which way it should go")
    cell: Cell | None = Field(description="The source's, as it is set")

    @classmethod
    def of(cls, region: Exposure, cell: Cell | None) -> "RegionReading":
        vector = stokes(angles := region.planes.mean((1, 2), np.float64))
        return cls(
            aop=float(aop_degrees(vector)),
            dop=float(dop(vector)),
            angles=angles.tolist(),
            clipped=float(region.clipped.mean()),
            dark=float(region.dark.mean()),
            exposure=region.advice,
            cell=cell,
        )


def camera_routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/v1/cameras", tags=["cameras"])
    drawing = asyncio.Lock()  # A whole sensor's views take a core and much memory.

    @router.get("")
    async def list_cameras() -> Cameras:
        return Cameras(cameras=[camera.report() for camera in service.cameras.values()])

    @router.get("/{id}")
    async def get_camera(id: str) -> CameraReport:
        return named(service.cameras, id, "camera").report()

    @router.put("/{id}/model")
    def switch_model(id: str, choice: Choice) -> CameraReport:
        """Give the camera another model, or none. A model outlasts a restart, and none doesn't."""
        camera = named(service.cameras, id, "camera")
        service.switch_model(id, choice.model)
        return camera.report()

    @router.delete("/{id}/model")
    def forget_model(id: str) -> CameraReport:
        """Go back for good to the model that the configuration names, or to none."""
        camera = named(service.cameras, id, "camera")
        service.forget_model(id)
        return camera.report()

    @router.get("/{id}/zones", response_model_exclude_unset=True)
    async def get_zones(id: str) -> CameraZones:
        """With their own models and rules, as PUT takes them."""
        config = named(service.cameras, id, "camera").config
        return CameraZones(zones=config.zones, revision=zones_revision(config))

    @router.put("/{id}/zones")
    def set_zones(id: str, new: CameraZones) -> ChangedCamera:
        """Replace the camera's zones, given as in the configuration. They outlast a restart."""
        camera = named(service.cameras, id, "camera")
        revision = service.set_zones(id, new.zones, new.revision)
        return ChangedCamera(**dict(camera.report()), revision=revision)

    @router.get("/{id}/masks")
    async def get_masks(id: str) -> CameraMasks:
        config = named(service.cameras, id, "camera").config
        return CameraMasks(masks=config.masks, revision=masks_revision(config))

    @router.put("/{id}/masks")
    def set_masks(id: str, new: CameraMasks) -> CameraMasks:
        """Replace the regions that are blacked out from now on. They outlast a restart."""
        camera = named(service.cameras, id, "camera")
        service.set_masks(id, new.masks, new.revision)
        return CameraMasks(masks=camera.config.masks, revision=masks_revision(camera.config))

    @router.get(
        "/{id}/snapshot",
        response_class=Response,
        responses={200: {"content": {"image/png": {}, "application/octet-stream": {}}}},
    )
    async def snapshot(
        id: str,
        view: SnapshotView = View.INTENSITY,
        preview: Annotated[bool, Query(description="Small, and as a JPEG")] = False,
        small: Annotated[bool, Query(description="A still smaller preview")] = False,
        zone: str | None = None,
    ) -> Response:
        """The newest frame at full size, as a PNG.

        `raw` is a .npy of the (4, H, W) planes, and `sensor` one of the pixels as they came.
        `exposure` has a preview's size.
        """
        camera = named(service.cameras, id, "camera")
        box = named(camera.config.zones, zone, "zone").box if zone else None
        size = TILE_SIZE if small else PREVIEW_SIZE if preview else None
        request = TakeSnapshot(size, box, "sensor" if view == "sensor" else "planes")
        if view == "exposure":
            request = TakeSnapshot(size or PREVIEW_SIZE, box, "exposure")
        shot = await take_snapshot(camera, request)
        if isinstance(view, View) and view is not View.INTENSITY:
            _refuse_plain(id, shot)
        async with drawing:
            content, media_type = await asyncio.to_thread(_encoded, shot, view, bool(size))
        return Response(content, headers={"Cache-Control": "no-store"}, media_type=media_type)

    @router.get("/{id}/polarization")
    async def measure(
        id: str, box: Annotated[str, Query(description="X,Y,W,H, in fractions")] = "0,0,1,1"
    ) -> RegionReading:
        """Measure a region of the newest frame."""
        camera, region = named(service.cameras, id, "camera"), Box.parse(box)
        shot = await take_snapshot(camera, TakeSnapshot(PREVIEW_SIZE, of="exposure"))
        _refuse_plain(id, shot)
        assert shot.exposure
        assert camera.plan
        cell = getattr(camera.config.source, "cell", None) or camera.plan.settings.cell
        has_cell = shot.layout.is_mosaic or shot.layout is Layout.QUAD
        return await asyncio.to_thread(
            RegionReading.of, shot.exposure.within(region), cell if has_cell else None
        )

    return router


async def take_snapshot(camera: Camera, request: TakeSnapshot) -> Snapshot:
    try:
        async with asyncio.timeout(SNAPSHOT_WAIT_S):
            shot: Snapshot = await asyncio.wrap_future(camera.worker.request(request))
            return shot
    except TimeoutError:
        raise HTTPException(503, f"{camera.id} has sent no frame") from None


def _refuse_plain(id: str, shot: Snapshot) -> None:
    if shot.layout is Layout.INTENSITY:
        raise HTTPException(409, f"{id} is read as plain video; set its source's layout")


def _encoded(shot: Snapshot, view: SnapshotView, preview: bool) -> tuple[bytes, str]:
    if shot.exposure:
        picture = exposure_picture(shot.exposure)
        return (jpeg(picture), "image/jpeg") if preview else (png(picture), "image/png")
    if isinstance(view, View) and preview:
        return preview_jpeg(shot.planes, shot.layout, view), "image/jpeg"
    if isinstance(view, View):
        return png(render(shot.planes, view)), "image/png"
    np.save(file := io.BytesIO(), np.ascontiguousarray(shot.planes))
    return file.getvalue(), "application/octet-stream"
