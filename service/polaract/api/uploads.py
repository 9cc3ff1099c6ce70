"""Receiving a clip, as the body or as the form field `file`, within limits that hold all along."""

import asyncio
import tempfile
import traceback
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from inspect import Signature
from pathlib import Path
from typing import IO, Annotated
from uuid import uuid4

from fastapi import Depends, HTTPException, Query, Request
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from polaract.clips import formats
from polaract.clips.options import ClipOptions
from polaract.clips.reader import OPTIONS
from polaract.config import Config, LimitsConfig
from polaract.errors import ClipError, LimitError, SettingError
from polaract.files import RESERVE_BYTES, free_bytes, room_from
from polaract.storage.data_folder import DataFolder

_FORM_EXTRAS_BYTES = 65536
_BLOCK_BYTES = 2**21

_FILE = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"file": _FILE}, "required": ["file"]}
CLIP_BODY = {
    "requestBody": {
        "required": True,
        "content": {
            "multipart/form-data": {"schema": _FORM},
            "application/octet-stream": {"schema": _FILE},
        },
    }
}


async def _clip_options(**given: object) -> ClipOptions:
    return ClipOptions.checked({k: v for k, v in given.items() if v != ""}, "the query")


_clip_options.__signature__ = Signature(  # type: ignore[attr-defined]
    ClipOptions.parameters(lambda text: Query(description=text))
)
QueryOptions = Annotated[ClipOptions, Depends(_clip_options)]


def with_served_calibration(options: ClipOptions, config: Config) -> ClipOptions:
    """A request names a camera or its file, since it may not choose among the service's files."""
    if not options.calibration:
        return options
    for id, camera in config.cameras.items():
        if (file := camera.source.calibration) and options.calibration in (
            file,
            Path(id).absolute(),
        ):
            return options.model_copy(update={"calibration": file})
    raise SettingError("calibration must be the id of a camera whose source has one")


@dataclass(eq=False)
class Upload:
    file: IO[bytes]
    path: Path
    promised_bytes: int
    data: DataFolder | None  # If it is to be kept there.
    name: str = "the upload"


class Spool:
    def __init__(self, limits: LimitsConfig) -> None:
        self._limits = limits
        self._uploads: list[Upload] = []

    @contextmanager
    def slot(self, request: Request, data: DataFolder | None = None) -> Iterator[Upload]:
        """With `data` it is written beside the recordings, and may take the trash's room."""
        declared_bytes = int(request.headers.get("content-length", 0))
        self._check_size(declared_bytes)
        if len(self._uploads) >= self._limits.uploads:
            detail = f"the limit is {self._limits.uploads} uploads at once"
            raise HTTPException(429, detail, {"Retry-After": "1"})
        self._check_disk(declared_bytes, data)
        with _draft_in(data.recordings) if data else _nameless_file() as (file, path):
            self._uploads.append(upload := Upload(file, path, declared_bytes, data))
            try:
                yield upload
            except Exception as error:
                _drop_locals(error)
                raise
            finally:
                self._uploads.remove(upload)

    async def receive(self, request: Request, upload: Upload, raw: bool) -> None:
        """An unknown format is refused at once, unless the frames are said to be `raw`."""
        kind, options = parse_options_header(request.headers.get("content-type"))
        is_form = kind.lower() == b"multipart/form-data"
        head = bytearray()

        def store(chunk: bytes) -> None:
            if not raw and len(head) < formats.HEAD_BYTES:
                head.extend(chunk[: formats.HEAD_BYTES - len(head)])
                if len(head) == formats.HEAD_BYTES:
                    formats.kind_of(bytes(head))
            if upload.data:
                upload.data.make_room(len(chunk))
            upload.file.write(chunk)

        form = FileField(options.get(b"boundary", b""), upload, store) if is_form else None
        try:
            async for block in _in_blocks(self._chunks(request)):
                upload.promised_bytes = max(upload.promised_bytes - len(block), 0)
                if not upload.data:
                    self._check_disk(len(block), None)
                await asyncio.to_thread(form.write if form else store, block)
            if form:
                form.check_complete()
            upload.file.flush()
        except ClipError as error:
            raise type(error)(f"{upload.name}: {error}") from error
        except FormParserError as error:
            raise HTTPException(400, f"the form is malformed: {error}") from error
        except OSError as error:
            raise HTTPException(507, f"the upload can't be stored: {error.strerror}") from error

    async def _chunks(self, request: Request) -> AsyncIterator[bytes]:
        chunks, received_bytes, idle_s = request.stream(), 0, self._limits.upload_idle_s
        while True:
            try:
                async with asyncio.timeout(idle_s):
                    chunk = await anext(chunks, b"")
            except TimeoutError:
                raise HTTPException(408, f"nothing arrived for {idle_s:g} s") from None
            if not chunk:
                return
            received_bytes += len(chunk)
            self._check_size(received_bytes)
            yield chunk

    def _check_size(self, size_bytes: int) -> None:
        if size_bytes > self._limits.upload_bytes:
            raise LimitError(
                f"the upload's size is past the limit of {self._limits.upload_mb:g} MB"
            )

    def _check_disk(self, wanted_bytes: int, data: DataFolder | None) -> None:
        """Deletes nothing, so that an upload which is refused costs the trash nothing."""
        needed = wanted_bytes + RESERVE_BYTES + sum(each.promised_bytes for each in self._uploads)
        if data:
            room_from(data.path, needed, data.expendable())
        elif needed > free_bytes(Path(tempfile.gettempdir())):
            raise LimitError("the upload is too large for the free space on the service's disk")


@contextmanager
def _nameless_file() -> Iterator[tuple[IO[bytes], Path]]:
    """Nothing is left of it, however the service ends."""
    with tempfile.TemporaryFile() as file:
        yield file, Path(f"/proc/self/fd/{file.fileno()}")


@contextmanager
def _draft_in(folder: Path) -> Iterator[tuple[IO[bytes], Path]]:
    """It is deleted unless it has been moved. After a kill, the next start does that."""
    path = folder / f".{uuid4().hex}.draft"
    try:
        with path.open("xb") as file:
            yield file, path
    finally:
        path.unlink(missing_ok=True)


def _drop_locals(error: BaseException | None) -> None:
    """Clears the tracebacks' variables, whose mapped arrays would keep the upload on the disk."""
    while error:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__


async def _in_blocks(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Joins chunks, since each write costs a thread's wake-up.

    The first ones pass at once, so that a wrong file is refused before more of it is sent.
    """
    waiting, received_bytes, passed_bytes = list[bytes](), 0, 0
    async for chunk in chunks:
        waiting.append(chunk)
        received_bytes += len(chunk)
        if passed_bytes < _BLOCK_BYTES or received_bytes - passed_bytes >= _BLOCK_BYTES:
            yield b"".join(waiting)
            waiting, passed_bytes = [], received_bytes
    if waiting:
        yield b"".join(waiting)


class FileField:
    """Passes on the field `file` as it comes. Starlette's own parser would store it first."""

    def __init__(self, boundary: bytes, upload: Upload, store: Callable[[bytes], None]) -> None:
        self._upload, self._store = upload, store
        self._header = b""
        self._field: bytes | None = None
        self._complete = False
        self._other_bytes = 0
        self._parser = MultipartParser(
            boundary,
            {
                "on_header_field": self._on_header,
                "on_header_value": self._on_header,
                "on_header_end": self._on_header_end,
                "on_part_data": self._on_data,
                "on_part_end": self._on_part_end,
            },
        )

    def write(self, chunk: bytes) -> None:
        self._other_bytes += len(chunk)
        self._parser.write(chunk)
        if self._other_bytes > _FORM_EXTRAS_BYTES:
            raise ClipError("the form should hold only the clip, in a field named `file`")

    def check_complete(self) -> None:
        if not self._complete:
            raise ClipError("the form is truncated, or has no field named `file`")

    def _on_header(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _on_header_end(self) -> None:
        header, self._header = self._header, b""
        if header.lower().startswith(b"content-disposition"):
            options = parse_options_header(header)[1]
            self._field = options.get(b"name")
            if self._field and self._field in map(
                str.encode, (*OPTIONS, "masked", "zone", "check_picture")
            ):
                raise ClipError(f"{self._field.decode()} goes in the URL's query, not in the form")
            if self._field == b"file":
                if self._complete:
                    raise ClipError("the form has two files; post one, or a zip of pictures")
                name = options.get(b"filename", b"").decode(errors="replace")[:200]
                self._upload.name = name or self._upload.name

    def _on_data(self, data: bytes, start: int, end: int) -> None:
        if self._field == b"file":
            self._other_bytes -= end - start
            self._store(data[start:end])

    def _on_part_end(self) -> None:
        self._complete |= self._field == b"file"
        self._field = None
