"""Finding damage in lossless video, where FFmpeg would give a wrong picture without a word."""

import zlib
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from polaract.errors import ClipError

if TYPE_CHECKING:
    from av import Packet

# FFV1's CRC is zlib's with each byte's bits reversed, and without the inversions.
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_INVERTED_ZERO = 0xFFFFFFFF


def with_checksum(packet: "Packet[Any]") -> bytes:
    """FFVHuff has no checksum of its own, and its decoders ignore what follows a picture."""
    return b"".join([memoryview(packet), _checksum(memoryview(packet))])


def _checksum(content: memoryview) -> bytes:
    return zlib.crc32(content).to_bytes(4, "little")


def _ffvhuff_matches(content: memoryview) -> bool:
    return _checksum(content[:-4]) == content[-4:]


def _ffv1_matches(content: memoryview) -> bool:
    """Each slice ends with a checksum that makes its CRC 0, so a whole frame's is 0 too."""
    return zlib.crc32(bytes(content).translate(_REVERSED_BITS), _INVERTED_ZERO) == _INVERTED_ZERO


_MATCHES = {"ffv1": _ffv1_matches, "ffvhuff": _ffvhuff_matches}


def checked(
    packets: "Iterable[Packet[Any]]", codec: str, required: bool
) -> "Iterator[Packet[Any]]":
    """Yields the packets, and raises once some have matched their checksum and some have not.

    In a video without checksums no frame matches, which is no fault unless they are `required`.
    """
    first_frame = {True: -1} if required else {}  # By whether it matched.
    for number, packet in enumerate(packets):
        if packet.size and codec in _MATCHES:
            first_frame.setdefault(_MATCHES[codec](memoryview(packet)), number)
        if len(first_frame) > 1:
            raise ClipError(f"the video is truncated or damaged at frame {first_frame[False]}")
        yield packet
