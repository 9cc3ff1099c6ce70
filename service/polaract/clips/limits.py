"""How large a clip may be."""

import sys
from dataclasses import dataclass

from polaract.errors import LimitError

MAX_BYTES_AT_ONCE = 200_000_000


@dataclass(frozen=True)
class Limits:
    """The defaults are for local files, which may be of any length."""

    pixels: int = 25_000_000
    frames: int = sys.maxsize
    duration_s: float = 7 * 24 * 3600
    unpacked_bytes: int = sys.maxsize

    def check_picture(self, width: int, height: int, size_bytes: int = 0) -> None:
        if width * height > self.pixels:
            raise LimitError(f"a {width}x{height} frame is past the limit of {self.pixels} pixels")
        if size_bytes > MAX_BYTES_AT_ONCE:
            raise LimitError(
                f"a frame of {size_bytes} bytes is past the limit of {MAX_BYTES_AT_ONCE}"
            )

    def check_length(self, frames: int, duration_s: float = 0) -> None:
        if frames > self.frames:
            raise LimitError(f"it has more frames than the limit of {self.frames}")
        if duration_s > self.duration_s:
            raise LimitError(f"it lasts longer than the limit of {self.duration_s:g} s")

    def check_unpacked(self, size_bytes: int) -> None:
        if size_bytes > self.unpacked_bytes:
            raise LimitError(
                f"it unpacks to {size_bytes} bytes, past the limit of {self.unpacked_bytes}"
            )
