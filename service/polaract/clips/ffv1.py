"""Finding damage in FFV1, where FFmpeg would silently fill in a part of the frame before."""

import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import av

from polaract.errors import ClipError

# FFV1's CRC is zlib's with each byte's bits reversed, and without the inversions.
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_INVERTED_ZERO = 0xFFFFFFFF


def checked(packets: "Iterable[av.Packet[Any]]") -> "Iterator[av.Packet[Any]]":
    """Yields the packets, and raises once some have matched their checksum and some have not.

    Each slice ends with a checksum that makes its CRC 0, so a whole frame's is 0 too. In a video
    without checksums no frame matches, which is no fault.
    """
    first_frame: dict[bool, int] = {}  # By whether it matched.
    for number, packet in enumerate(packets):
        if packet.size:
            crc = zlib.crc32(bytes(packet).translate(_REVERSED_BITS), _INVERTED_ZERO)
            first_frame.setdefault(crc == _INVERTED_ZERO, number)
        if len(first_frame) > 1:
            raise ClipError(f"the video is truncated or damaged at frame {first_frame[False]}")
        yield packet
