"""Writing one track of coded frames as Matroska (RFC 9559). PyAV won't put FFVHuff into it.

Each frame is a cluster of its own, so a file that was never finished plays up to its last one.
"""

import os
import struct
from collections.abc import Iterable, Mapping
from contextlib import suppress
from enum import IntEnum
from io import FileIO
from pathlib import Path
from typing import NamedTuple

_UNKNOWN_SIZE = 2**56 - 1
_KEYFRAME_OF_TRACK_1 = b"\x81\0\0\x80"
_CUE_EVERY_MS = 500
_LEAST_SHARE_OF_FPS = 0.9  # If frames come slower than this, the file states their true rate.


class Id(IntEnum):
    """The ids of Matroska's elements. Calling one returns that element, with the given contents."""

    EBML, DOC_TYPE, DOC_VERSION, READ_VERSION = 0x1A45DFA3, 0x4282, 0x4287, 0x4285
    SEGMENT, VOID = 0x18538067, 0xEC
    SEEK_HEAD, SEEK, SEEK_ID, SEEK_POSITION = 0x114D9B74, 0x4DBB, 0x53AB, 0x53AC
    INFO, DURATION, MUXING_APP, WRITING_APP = 0x1549A966, 0x4489, 0x4D80, 0x5741
    TRACKS, TRACK, NUMBER, UID, TYPE, PERIOD = 0x1654AE6B, 0xAE, 0xD7, 0x73C5, 0x83, 0x23E383
    CODEC, CODEC_PRIVATE, VIDEO, WIDTH, HEIGHT = 0x86, 0x63A2, 0xE0, 0xB0, 0xBA
    TAGS, TAG, TARGETS, SIMPLE_TAG, NAME, TEXT = 0x1254C367, 0x7373, 0x63C0, 0x67C8, 0x45A3, 0x4487
    CLUSTER, TIMESTAMP, BLOCK = 0x1F43B675, 0xE7, 0xA3
    CUES, CUE, CUE_TIME = 0x1C53BB6B, 0xBB, 0xB3
    CUE_PLACE, CUE_TRACK, CUE_CLUSTER = 0xB7, 0xF7, 0xF1

    def __call__(self, *contents: bytes | str | int) -> bytes:
        parts = [
            x.encode() if isinstance(x, str) else x.to_bytes(8) if isinstance(x, int) else x
            for x in contents
        ]
        return b"".join([self.opening(sum(map(len, parts))), *parts])

    def opening(self, size: int) -> bytes:
        """The id and size. A size always takes eight bytes, so it can be rewritten in place."""
        return self.to_bytes(4).lstrip(b"\0") + (1 << 56 | size).to_bytes(8)


class VideoTrack(NamedTuple):
    fourcc: bytes
    extradata: bytes
    width: int
    height: int


def write_matroska(
    path: Path,
    track: VideoTrack,
    fps: float,
    tags: Mapping[str, str],
    frames: Iterable[tuple[int, bytes]],
) -> None:
    """`frames` are (time in ms, coded picture), each a keyframe.

    After an error the file ends with its last whole frame.
    """
    header = Id.EBML(Id.DOC_TYPE("matroska"), Id.DOC_VERSION(2), Id.READ_VERSION(2))
    origin, cues, count, time_ms = len(header + Id.SEGMENT()), dict[int, bytes](), 0, 0
    named = (Id.SIMPLE_TAG(Id.NAME(name), Id.TEXT(text)) for name, text in tags.items())
    with FileIO(path, "w") as file:
        _append(file, header + _summary(_UNKNOWN_SIZE, None, 0) + _tracks(track, fps))
        _append(file, Id.TAGS(Id.TAG(Id.TARGETS(), *named)))
        for time_ms, content in frames:
            count += 1
            place = Id.CUE_PLACE(Id.CUE_TRACK(1), Id.CUE_CLUSTER(file.tell() - origin))
            cues.setdefault(time_ms // _CUE_EVERY_MS, Id.CUE(Id.CUE_TIME(time_ms), place))
            block = Id.BLOCK(_KEYFRAME_OF_TRACK_1, content)
            _append(file, Id.CLUSTER(Id.TIMESTAMP(time_ms), block))
        if time_ms and (true_fps := 1000 * (count - 1) / time_ms) < _LEAST_SHARE_OF_FPS * fps:
            fps = true_fps
        with suppress(OSError):  # It plays without an index too.
            cues_at = file.tell() - origin
            _append(file, Id.CUES(*cues.values()))
            summary = _summary(file.tell() - origin, cues_at, time_ms + 1000 / fps)
            os.pwrite(file.fileno(), summary + _tracks(track, fps), len(header))


def _append(file: FileIO, content: bytes) -> None:
    """Writes all of `content`, or else cuts the file back and raises."""
    start, left = file.tell(), memoryview(content)
    try:
        while left:
            left = left[file.write(left) :]
    except OSError:
        file.truncate(start)
        raise


def _summary(size: int, cues_at: int | None, duration_ms: float) -> bytes:
    """The segment's start. What is known only at its end is blank until then."""
    seek = Id.SEEK(Id.SEEK_ID(Id.CUES.to_bytes(4)), Id.SEEK_POSITION(cues_at or 0))
    late = [Id.SEEK_HEAD(seek), Id.DURATION(struct.pack(">d", duration_ms))]
    index, duration = late if cues_at else (Id.VOID(bytes(len(x) - len(Id.VOID()))) for x in late)
    info = Id.INFO(duration, Id.MUXING_APP("polaract"), Id.WRITING_APP("polaract"))
    return Id.SEGMENT.opening(size) + index + info


def _tracks(track: VideoTrack, fps: float) -> bytes:
    """Matroska names such a codec as Video for Windows does, by a BITMAPINFOHEADER."""
    fourcc, extradata, width, height = track
    bitmap = struct.pack("<IiiHH4s20x", 40 + len(extradata), width, height, 1, 24, fourcc)
    return Id.TRACKS(
        Id.TRACK(
            *(Id.NUMBER(1), Id.UID(1), Id.TYPE(1), Id.PERIOD(round(1e9 / fps))),
            *(Id.CODEC("V_MS/VFW/FOURCC"), Id.CODEC_PRIVATE(bitmap, extradata)),
            Id.VIDEO(Id.WIDTH(width), Id.HEIGHT(height)),
        )
    )
