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
    """Each slice ends so that its CRC is 0, and so a whole frame's is 0 too.

    In a video without checksums no frame passes. In a damaged one, some do and some don't.
    """
    passed: dict[bool, int] = {}  # The first frame with each outcome.
    for number, packet in enumerate(packets):
        if packet.size:
            crc = zlib.crc32(bytes(packet).translate(_REVERSED_BITS), _INVERTED_ZERO)
            passed.setdefault(crc == _INVERTED_ZERO, number)
        if len(passed) > 1:
            raise ClipError(f"the video is truncated or damaged at frame {passed[False]}")
        yield packet
