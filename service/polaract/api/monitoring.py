"""Routes for health checks and Prometheus."""

import time
from typing import Literal

from fastapi import APIRouter, HTTPException, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from pydantic import BaseModel

from polaract.live.service import Service
from polaract.metrics import Metrics


class Healthy(BaseModel):
    status: Literal["ok"] = "ok"


def monitoring_routes(service: Service, metrics: Metrics) -> APIRouter:
    router = APIRouter(tags=["monitoring"])

    @router.get("/health/live")
    async def live() -> Healthy:
        return Healthy()

    @router.get("/health/ready", responses={503: {"description": "Some results are stale"}})
    async def ready() -> Healthy:
        """Ready when the models are loaded, and each camera that has one gives fresh results."""
        # This route is open, so it names no camera.
        now_s = time.monotonic()
        if stale := sum(not camera.health.fresh(now_s) for camera in service.cameras.values()):
            raise HTTPException(503, f"cameras without fresh results: {stale}; see /v1/cameras")
        return Healthy()

    @router.get("/metrics", response_class=Response)
    async def scrape() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return router
