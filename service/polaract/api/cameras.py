"""Routes for cameras."""

import asyncio
import io
from typing import Literal

import numpy as np
from fastapi import APIRouter, HTTPException, Response
from pydantic import BaseModel

from polaract.api.problems import named
from polaract.live.messages import CameraReport, State
from polaract.live.service import Service
from polaract.polarization.layouts import Layout, Planes
from polaract.polarization.views import View, png, render

SNAPSHOT_WAIT_S = 5.0


class Cameras(BaseModel):
    cameras: list[CameraReport]


def camera_routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/v1/cameras", tags=["cameras"])
    drawing = asyncio.Lock()  # A whole sensor's views take a core and much memory.

    @router.get("")
    async def list_cameras() -> Cameras:
        return Cameras(cameras=[camera.report() for camera in service.cameras.values()])

    @router.get("/{id}")
    async def get_camera(id: str) -> CameraReport:
        return named(service.cameras, id, "camera").report()

    @router.get(
        "/{id}/snapshot",
        response_class=Response,
        responses={200: {"content": {"image/png": {}, "application/octet-stream": {}}}},
    )
    async def snapshot(id: str, view: View | Literal["raw"] = View.INTENSITY) -> Response:
        """The newest frame at full size: a PNG, or for `raw` a .npy of shape (4, H, W)."""
        camera = named(service.cameras, id, "camera")
        if (status := camera.status()).state is State.OFFLINE:
            raise HTTPException(503, f"{id} is offline: {status.cause}")
        try:
            async with asyncio.timeout(SNAPSHOT_WAIT_S):
                shot = await asyncio.shield(asyncio.wrap_future(camera.snapshot()))
        except TimeoutError:
            raise HTTPException(503, f"{id} has sent no frame") from None
        if shot.layout is Layout.INTENSITY and view in (View.AOP, View.DOP, View.ANGLES):
            raise HTTPException(409, f"{id} is read as plain video; set its source's layout")
        async with drawing:
            content = await asyncio.to_thread(_encoded, shot.planes, view)
        media_type = "application/octet-stream" if view == "raw" else "image/png"
        return Response(content, headers={"Cache-Control": "no-store"}, media_type=media_type)

    return router


def _encoded(planes: Planes, view: View | Literal["raw"]) -> bytes:
    if isinstance(view, View):
        return png(render(planes, view))
    np.save(file := io.BytesIO(), np.ascontiguousarray(planes))
    return file.getvalue()
