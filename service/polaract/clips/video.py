"""Videos, through FFmpeg, in one pass over the file."""

import math
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import chain, islice
from typing import IO, Any

import av
import numpy as np
from av.container import InputContainer

from polaract.clips import checksums, formats
from polaract.clips.clock import JUMP_S, Clock
from polaract.clips.containers import open_container
from polaract.clips.frame import Hints, Stored, once
from polaract.clips.limits import MAX_BYTES_AT_ONCE, Limits
from polaract.clips.pictures import Converter, decoder_options, is_lossy, is_yuv, read_picture
from polaract.clips.recording import CALIBRATED_TAG, read_tags
from polaract.errors import ClipError, LimitError

# Streams without a container, whose own header gives the frame rate.
_BARE_STREAMS = ("h264", "hevc", "mpegvideo", "m4v", "obu", "av1", "vvc")
_UNTIMED = ("mjpeg", "mpjpeg", "ingenient")  # FFmpeg would make up 25 fps.
_NO_RATE = 7919  # Given as a bare stream's default, so that it shows when the header has none.
_MOST_REORDERED = 16  # By so many places B-frames may leave the order in which they are shown.
_TO_A_LATE_KEYFRAME = {"analyzeduration": "60000000", "probesize": "50000000"}
_THREADS = 4
_MOST_FRAMES_AHEAD, _MOST_BYTES_AHEAD = 12, 20_000_000
_SMALL_FRAME_BYTES = 50_000  # Such a frame is decoded faster than it is handed between threads.


def read_video_or_picture(file: IO[bytes], kind: str, hints: Hints) -> Iterator[Stored]:
    content = b"" if kind in formats.VIDEOS else file.read(MAX_BYTES_AT_ONCE)
    # Motion JPEG is one JPEG after another. So is a phone's photo with extras, but that says MPF.
    moving = kind == "mjpeg" and b"\xff\xd9\xff\xd8" in content and b"MPF\0" not in content[:99999]
    if kind in formats.VIDEOS or moving:
        frames = _read_video(file, kind, hints)
        return _read_ahead(frames) if hints.read_ahead else frames
    pixels = once(partial(read_picture, content, kind, hints))
    return iter([Stored(pixels, lossy=is_lossy(content, kind), colour=True)])


def _read_ahead(frames: Generator[Stored]) -> Iterator[Stored]:
    """Decodes the next frames in another thread, while the caller works on this one.

    FFmpeg's own frame threads would be simpler, but they end some damaged videos without an error.
    """
    if (first := next(frames, None)) is None:
        return
    pixels = first.pixels()
    yield replace(first, pixels=lambda: pixels)
    if pixels.nbytes <= _SMALL_FRAME_BYTES:
        yield from frames
        return
    count = min(_MOST_BYTES_AHEAD // pixels.nbytes + 1, _MOST_FRAMES_AHEAD)
    decoder, decode_next = ThreadPoolExecutor(1, "decoder"), lambda: next(frames, None)
    try:
        coming = deque(decoder.submit(decode_next) for _ in range(count))
        while frame := coming.popleft().result():
            coming.append(decoder.submit(decode_next))
            yield frame
    finally:
        decoder.shutdown(cancel_futures=True)
        frames.close()


def _read_video(file: IO[bytes], demuxer: str, hints: Hints) -> Generator[Stored]:
    with open_video(file, demuxer, hints.limits) as container:
        stream = video_stream(container, hints.limits)
        layout, cell = read_tags(container.metadata)
        calibrated = container.metadata.get(CALIBRATED_TAG) == "1"
        codec = stream.codec_context
        ours = codec.name == "ffvhuff" and layout is not None
        if hints.read_ahead and (ours or codec.name == "ffv1"):
            # Without checksums, some damage is hidden when threads decode it.
            codec.thread_type, codec.thread_count = "FRAME" if ours else "SLICE", _THREADS
        if _shows_loss_in_frames(stream):
            stream.codec_context.options |= {"export_side_data": "venc_params"}
        packets = _packets(container, stream, demuxer, hints.limits)
        packets = checksums.checked(packets, codec.name, required=ours)
        head = list(islice(packets, 2))  # It takes the second to show that the first is damaged.
        frames = _decoded(chain(head, packets), stream)
        if (first := next(frames, None)) is None:
            return
        lossy = _is_lossy(stream, head[0], first)
        convert = Converter(first, hints.plain, hints.color_range)
        if not (hints.plain or hints.color_range):
            _check_range_is_known(first, stream, convert, lossy)
        for frame, time_s in _timed(chain([first], frames), container, stream, demuxer):
            pixels = partial(convert, frame)
            yield Stored(
                pixels,
                time_s,
                layout,
                cell,
                lossy,
                decoded=True,
                colour=True,
                calibrated=calibrated,
            )


def packet_times_s(file: IO[bytes], demuxer: str, limits: Limits) -> list[float] | None:
    """The frames' times without decoding, where each packet is surely one frame. Otherwise None."""
    if demuxer not in ("mov", "matroska", "avi"):
        return None
    with open_video(file, demuxer, limits) as container:
        stream = video_stream(container, limits)
        codec, ticks = stream.codec_context, list[int]()
        if codec.name == "vp8" or (demuxer == "avi" and codec.has_b_frames):
            return None
        for packet in _packets(container, stream, demuxer, limits):
            if not packet.size:
                continue
            stamp = packet.dts if demuxer == "avi" else packet.pts
            if stamp is None or packet.is_discard or not (ticks or packet.is_keyframe):
                return None
            ticks.append(stamp)
        order = np.argsort(ticks, kind="stable")
        moved = abs(order - np.arange(len(order))).max(initial=0)
        if not ticks or order[0] or moved > _MOST_REORDERED * codec.has_b_frames:
            return None
        stamps_s = (np.sort(ticks) * float(stream.time_base or 0)).tolist()
        timed = _clock(container, stream.guessed_rate or 25).run(enumerate(stamps_s))
        return [time_s for _, time_s in timed]


def open_video(file: IO[bytes], demuxer: str, limits: Limits) -> InputContainer:
    file.seek(0)
    options = decoder_options(limits) | {"protocol_whitelist": "none"}
    if demuxer in _BARE_STREAMS:
        options["framerate"] = str(_NO_RATE)
    container = open_container(file, demuxer, options=options, buffer_size=1 << 18)
    if all(each.codec_context and each.codec_context.width for each in container.streams.video):
        return container
    container.close()
    file.seek(0)
    return open_container(file, demuxer, options=options | _TO_A_LATE_KEYFRAME, buffer_size=1 << 18)


def video_stream(container: InputContainer, limits: Limits) -> av.VideoStream:
    stream = container.streams.best("video")
    if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
        raise ClipError("it holds no video that can be decoded")
    codec = stream.codec_context
    limits.check_picture(codec.width, codec.height)
    if not codec.width:
        raise LimitError(f"its frames are damaged or past the limit of {limits.pixels} pixels")
    codec.options, codec.thread_count = decoder_options(limits), 1
    return stream


def _decoded(
    packets: "Iterator[av.Packet[Any]]", stream: av.VideoStream
) -> Iterator[av.VideoFrame]:
    for packet in packets:
        for frame in stream.decode(packet):
            if frame.is_corrupt:
                raise ClipError("the video is truncated or damaged")
            yield frame


def _packets(
    container: InputContainer, stream: av.VideoStream, demuxer: str, limits: Limits
) -> "Iterator[av.Packet[Any]]":
    """All of the stream's packets, or an error. FFmpeg would end a cut file without a word."""
    declared_s = (container.duration or 0) / av.time_base
    if demuxer in ("mov", "matroska", "avi"):
        start_s = (container.start_time or 0) / av.time_base
        limits.check_length(stream.frames if demuxer == "mov" else 0, declared_s - start_s)
    count, ends, broken_at = 0, dict[int, int](), math.inf
    for packet in container.demux():
        index, ticks = packet.stream_index, packet.dts if packet.pts is None else packet.pts
        if ticks is not None:
            ends[index] = max(ends.get(index, 0), ticks + (packet.duration or 0))
        if packet.stream is not stream:
            continue
        # Where two MPEG-TS files were joined, packets seem to be missing just before a keyframe.
        broken_at = math.inf if packet.is_keyframe else broken_at
        broken_at = min(broken_at, count) if packet.is_corrupt else broken_at
        if count >= broken_at + 2 * (demuxer == "mpegts" and packet.size > 0):
            raise ClipError(f"the video is truncated or damaged at frame {broken_at}")
        count += packet.size > 0
        limits.check_length(count)
        yield packet

    times_s = (float(end * (container.streams[i].time_base or 0)) for i, end in ends.items())
    end_s, interval_s = max(times_s, default=0), 1 / float(stream.guessed_rate or 25)
    match demuxer:
        case "avi":  # Its count includes the frames that a recorder dropped.
            short = stream.frames * float(stream.time_base or 0) > end_s + 1.5 * interval_s
        case "mov":
            short = stream.frames > count and declared_s > end_s + interval_s / 2
        case "matroska":
            short = declared_s > end_s + 1.5 * interval_s
        case _:
            short = False  # These declare no length.
    if short:
        raise ClipError(f"the video is truncated: it ends after {count} frames, but declares more")


def _timed(
    frames: Iterator[av.VideoFrame], container: InputContainer, stream: av.VideoStream, demuxer: str
) -> Iterator[tuple[av.VideoFrame, float | None]]:
    """The time is None where the file doesn't say."""
    bare = demuxer in _BARE_STREAMS
    rate = stream.codec_context.framerate if bare else stream.guessed_rate or 25
    if demuxer in _UNTIMED or not rate or rate == _NO_RATE:
        return ((frame, None) for frame in frames)

    def stamp_s(frame: av.VideoFrame) -> float | None:
        # AVI stamps frames in the order of decoding, which B-frames leave.
        ticks = frame.dts if demuxer == "avi" else frame.pts
        return None if bare or ticks is None else ticks * float(stream.time_base or 0)

    return _clock(container, rate).run((frame, stamp_s(frame)) for frame in frames)


def _clock(container: InputContainer, rate: Fraction | int) -> Clock[Any]:
    may_jump = av.format.Flags.ts_discont in av.format.Flags(container.format.flags)
    start_s = None if container.format.name == "avi" else (container.start_time or 0) / av.time_base
    return Clock(1 / float(rate), JUMP_S if may_jump else math.inf, start_s)


def _shows_loss_in_frames(stream: av.VideoStream) -> bool:
    """Whether the codec has a lossless mode, which shows as a quantizer of 0."""
    codec = stream.codec_context
    return codec.profile in ("High 4:4:4 Predictive", "High 4:4:4 Intra") or codec.name == "vp9"


def _is_lossy(stream: av.VideoStream, packet: "av.Packet[Any]", frame: av.VideoFrame) -> bool:
    """Takes the video's first packet and its first frame."""
    codec = stream.codec_context
    if codec.name == "hevc":
        return b" lossless " not in (codec.extradata or b"") + bytes(packet)[:4096]
    if _shows_loss_in_frames(stream):
        coding = frame.side_data.get("VIDEO_ENC_PARAMS")
        return coding is None or bool(coding.qp)
    return codec.codec.lossy and codec.name != "jpegls"


def _check_range_is_known(
    first: av.VideoFrame, stream: av.VideoStream, convert: Converter, lossy: bool
) -> None:
    """Black is 0 in full range and 16 in limited range, so a wrong guess changes the DoP.

    The delivery codecs define no tag as limited range. Raw and archival codecs define nothing.
    """
    name = first.format.name
    if first.color_range or name.startswith("yuvj") or not is_yuv(name):
        return
    luma, bits = convert.luma(first)
    levels, slack = luma >> bits - 8, 10 * lossy
    beyond = np.mean((levels < 16 - slack) | (levels > 235 + slack))
    if beyond > 0.01 or not stream.codec_context.codec.lossy:
        raise ClipError(
            "it doesn't say whether black is 0 or 16, and the DoP depends on that; "
            "give color_range as full (a camera's own values) or limited (as FFmpeg converts them)",
            needs=["color_range"],
        )
