"""What the service tells its clients."""

from datetime import datetime
from enum import StrEnum
from typing import Literal, TypeAlias

from pydantic import BaseModel, Field

from polaract.polarization.layouts import Layout
from polaract.recognizers.classify import Scored


class State(StrEnum):
    CONNECTING = "connecting"
    WARMING_UP = "warming_up"
    STREAMING = "streaming"
    OFFLINE = "offline"


class WindowSpan(BaseModel):
    start: datetime
    end: datetime
    first_frame: int = Field(description="The source's frames, counted from 0 since it opened")
    last_frame: int


class Prediction(Scored):
    type: Literal["prediction"] = "prediction"
    camera: str
    model: str
    latency_ms: float = Field(description="Since the window's newest frame reached the host")
    window: WindowSpan


class Status(BaseModel):
    type: Literal["status"] = "status"
    camera: str
    state: State
    cause: str | None = Field(description="What is wrong now, if anything")
    missed: int = Field(
        default=0, description="This camera's messages that the client was too slow for"
    )


class CameraReport(BaseModel):
    id: str
    source: str
    model: str | None
    state: State = State.CONNECTING
    cause: str | None = Field(default=None, description="What is wrong now, if anything")
    last_error: str | None = None
    layout: Layout | None = None
    fps: float = Field(default=0, description="Frames that arrive in a second")
    predictions_per_s: float = 0
    saturated: float | None = Field(
        default=None, description="The share of pixels at the top of the range"
    )
    frames: int = 0
    frames_lost: int = Field(default=0, description="Frames that arrived incomplete")
    gaps: int = 0
    restarts: int = 0
    predictions: int = 0
    windows_skipped: int = 0


Message: TypeAlias = Prediction | Status
