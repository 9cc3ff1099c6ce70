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


Phase: TypeAlias = Literal["start", "update", "end"]


class Event(BaseModel):
    type: Literal["event"] = "event"
    id: int
    phase: Phase
    camera: str
    model: str
    label: str
    score: float = Field(description="The highest so far")
    start: datetime
    end: datetime | None
    reason: str | None = Field(description="Why it ended")
    corrected: str | None = Field(description="The label that a person gave it afterwards")
    key: str = Field(description="Unique among all services")
    sequence: int = Field(description="Of this message. One that comes twice has the same")


class CameraReport(BaseModel):
    id: str
    source: str
    model: str | None = None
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
    frames_overrun: int = Field(default=0, description="That polaract was too slow for")
    frames_unrecorded: int = Field(default=0, description="That a recording was too slow for")
    gaps: int = 0
    restarts: int = 0
    predictions: int = 0
    windows_skipped: int = 0


Message: TypeAlias = Prediction | Event | Status
