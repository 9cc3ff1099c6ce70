"""What the service and a camera's worker send each other through their pipe."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from polaract.capture.recorder import RecordingSummary
from polaract.clips.coding import CodedFrame, MaxSizes
from polaract.errors import PolaractError
from polaract.pipeline.picture_check import Doubt, Finding
from polaract.pipeline.zones import Gap, Region
from polaract.polarization.boxes import Box
from polaract.polarization.exposure import Exposure
from polaract.polarization.layouts import Layout, Planes
from polaract.polarization.reduce import Reduction, Size
from polaract.sources.source import CaptureSettings, Heartbeat


@dataclass(frozen=True)
class Output:
    """How the worker fills one zone's ring."""

    region: Region
    reduction: Reduction
    slots: int
    clip_sizes: MaxSizes | None = None  # If events keep clips.


@dataclass(frozen=True)
class Configure:
    """What to capture from now on. Each output's ring follows, as a file descriptor."""

    settings: CaptureSettings
    outputs: dict[str, Output]
    check_picture: bool = True
    masks: Sequence[Box] = ()


@dataclass(frozen=True)
class TakeSnapshot:
    size: Size | None = None  # To fit in.
    zone: Box | None = None
    of: Literal["planes", "sensor", "exposure"] = "planes"


@dataclass(frozen=True)
class RecordOrder:
    path: Path
    seconds: float  # Infinite for a take that runs until it is stopped.
    fps: float
    size: Size  # To fit in.
    zone: Box | None = None


@dataclass(frozen=True)
class StopRecording:
    path: Path


@dataclass(frozen=True)
class ReadTakeTime:
    """Asks how many seconds a recording in progress holds, by its frames' own clock."""

    path: Path


Request: TypeAlias = TakeSnapshot | RecordOrder | ReadTakeTime


class PickedFrame(NamedTuple):
    """A frame that was picked for a zone's model."""

    number: int | None  # In the ring. None while that is paused.
    frame_index: int
    time_s: float  # The source's own.
    received_s: float  # On the monotonic clock, which processes share.
    picked_s: float  # Later, if it took the next frame to tell that this one is the nearest.
    unix_s: float
    picture: CodedFrame | None = None  # For event clips.
    doubt: Doubt | None = None


class FrameReport(NamedTuple):
    """Sent for each frame that arrives."""

    time_s: float
    layout: Layout
    items: list[tuple[str, PickedFrame | Gap]]  # By output.
    work_s: float = 0
    finding: Finding = None
    saturated: float | None = None  # Measured only now and then.


@dataclass(frozen=True)
class Snapshot:
    planes: Planes  # Or the sensor's own pixels.
    layout: Layout
    exposure: Exposure | None = None


@dataclass(frozen=True)
class Response:
    request: Request
    result: Snapshot | RecordingSummary | float | PolaractError


@dataclass(frozen=True)
class WorkerExit:
    cause: str
    final: bool = False  # The source has ended, and isn't opened again.
    by_signal: bool = False
    refused: bool = False  # The camera refused the password.


Report: TypeAlias = FrameReport | Response | Heartbeat | WorkerExit
