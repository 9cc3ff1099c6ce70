"""Reading a stream's packets in a thread, so that none waits unseen in a network buffer."""

import errno
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from threading import Event, Thread

import av
from av.container import InputContainer

from polaract.clips.containers import open_container
from polaract.clips.limits import Limits
from polaract.clips.pictures import decoder_options
from polaract.errors import OUR_FAULT, CameraError
from polaract.sources.source import HEARTBEAT_S, SILENCE_S
from polaract.sources.stream.address import Address

_TIMEOUT_S = 8.0  # FFmpeg's own. It can take two of them to notice a silence, so `take` looks too.
_CLOSING_S = 1.0
# FFmpeg would study the stream for five seconds before it gave the first packet.
_QUICK_START = {"analyzeduration": "100000", "fpsprobesize": "0"}
_NO_ANSWER = "it doesn't answer; check its power, cable and address"
_NO_TIMESTAMPS = ("mpjpeg", "mjpeg", "h264", "hevc")  # FFmpeg makes some up, at 25 fps.


@dataclass(frozen=True)
class Received:
    packet: "av.Packet[av.VideoStream]"
    stamp_s: float | None
    arrived_s: float


class PacketReceiver:
    def __init__(self, address: Address) -> None:
        self._address = address
        self._queue: SimpleQueue[Received | CameraError] = SimpleQueue()
        self._closed = Event()
        self._heard_s = math.inf
        self._thread = Thread(target=self._run, daemon=True)
        self._thread.start()

    def take(self, *, wait: bool) -> Iterator[Received | CameraError]:
        """All that has arrived, and last the reason why no more will. It waits a heartbeat."""
        try:
            yield self._queue.get(wait, HEARTBEAT_S)
        except Empty:
            if time.monotonic() - self._heard_s > SILENCE_S:
                yield CameraError(f"{self._address.shown}: no frame for {SILENCE_S:.0f} s")
        for _ in range(self._queue.qsize()):
            yield self._queue.get_nowait()

    def close(self) -> None:
        """Waits for the goodbye to be sent, because cameras serve only a few clients at once."""
        self._closed.set()
        self._thread.join(_CLOSING_S)

    def _run(self) -> None:
        address, container, cause = self._address, None, "the stream has ended"
        deadline_s = time.monotonic() + _TIMEOUT_S
        try:
            container = open_container(
                address.url,
                address.demuxer,
                container_options=address.options | _QUICK_START,
                options=decoder_options(Limits()),
                timeout=_TIMEOUT_S,
            )
            self._read(container)
        except Exception as error:  # A traceback would show the URL, with its password.
            # FFmpeg reports an RTSP server's silence as invalid data.
            timed_out = container is None and time.monotonic() >= deadline_s
            cause = _NO_ANSWER if timed_out else _cause(error, address, opened=bool(container))
        finally:
            self._queue.put(CameraError(f"{address.shown}: {cause}"))
        self._closed.wait()  # The decoder belongs to the container.
        if container:
            container.close()

    def _read(self, container: InputContainer) -> None:
        if container.size:
            raise CameraError("it is a file, not a live stream; download it, and use type: file")
        stream = next(iter(container.streams.video), None)
        if stream is None or stream.codec_context is None:
            raise CameraError("it sends no video that can be decoded")
        # Other decoders mark a damaged picture. JPEG's would give it as a good one.
        strict = {"err_detect": "explode"} if stream.codec_context.name == "mjpeg" else {}
        stream.codec_context.options = decoder_options(Limits()) | strict
        stream.codec_context.thread_count = 1
        stamped = container.format.name not in _NO_TIMESTAMPS
        for packet in container.demux(stream):
            if self._closed.is_set():
                return
            if packet.size:
                ticks = packet.pts if stamped else None
                stamp_s = None if ticks is None else float(ticks * packet.time_base)
                self._heard_s = time.monotonic()
                self._queue.put(Received(packet, stamp_s, self._heard_s))


def _cause(error: Exception, address: Address, *, opened: bool) -> str:
    """Never the error's own text, which ends with the URL."""
    if isinstance(error, CameraError):
        return str(error)
    if not isinstance(error, av.FFmpegError):
        return f"{OUR_FAULT} ({type(error).__name__})"
    timed_out = isinstance(error, av.ExitError | TimeoutError)
    if opened:
        return "it sends no frames" if timed_out else f"it broke off: {error.strerror}"
    if address.demuxer == "v4l2":
        return {
            errno.ENOENT: "there is no such device; check that it is plugged in",
            errno.EACCES: "this user may not open it; add the user to the group `video`",
            errno.EBUSY: "another program has the camera open",
        }.get(error.errno or 0, f"it is no camera that can be read: {error.strerror}")
    match error:
        case av.HTTPUnauthorizedError() if address.has_password:
            return "the user name or password is wrong"
        case av.HTTPUnauthorizedError():
            return "it needs a user name and password, in the url or with password_file"
        case av.HTTPForbiddenError():
            return "access is forbidden; check the password, and that this user may watch"
        case av.HTTPNotFoundError():
            return "it has no stream at this path; the camera's manual gives the right one"
        case ConnectionRefusedError():
            return "it refuses the connection; check the port, and that streaming is switched on"
        case _ if timed_out:
            return _NO_ANSWER
        case _ if error.errno == errno.EIO:
            secure = address.url.startswith(("https", "rtsps"))
            trust = ", and that its certificate is trusted: SSL_CERT_FILE may name it"
            return "no live video comes from it; check the host's name and path" + trust * secure
        case av.InvalidDataError() if address.demuxer == "rtsp":
            return "it doesn't answer in RTSP; check the port, which is usually 554"
        case av.InvalidDataError() | av.ArgumentError():
            return "no live video comes from it; give the stream's URL, not its page's"
    return f"it can't be opened: {error.strerror}"
