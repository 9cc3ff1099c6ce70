"""What every source of live frames is: a generator, which is closed to release it."""

from collections.abc import Generator
from dataclasses import dataclass
from enum import Enum, auto
from typing import TypeAlias

from polaract.clips.frame import Frame
from polaract.errors import CameraError
from polaract.polarization.layouts import SONY_CELL, Cell

PULSE_S = 0.25
NETWORK_HINT = (
    "check that the link's MTU is at least GevSCPSPacketSize, that it has the bandwidth for all "
    "its cameras, and that no firewall drops their UDP packets"
)


class Pause(Enum):
    """Given in place of a frame, at least every `PULSE_S`, so that silence means a hang."""

    WAITING = auto()
    INCOMPLETE = auto()
    DROPPED = auto()  # By the driver, which had no free buffer.


Feed: TypeAlias = Generator[Frame | Pause | CameraError]
"""Frames as they happen, counted from 0, with rising times.

A camera gives its error as its last item: raised, it would arrive only after the ten seconds that
closing a dead camera takes.
"""


@dataclass(frozen=True)
class Demand:
    """What the frames are wanted for."""

    fps: float
    polarized: bool = False
    cell: Cell = SONY_CELL
    least_fps: float = 0  # For recordings.
