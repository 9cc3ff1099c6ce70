"""HTTP requests to the service, the files that they send and fetch, and what they raise."""

import json
import os
import ssl
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import IO, Any, TypeAlias
from urllib.parse import quote, urlencode, urlsplit

import httpx
import numpy as np

from polaract.arguments import AnyPath, ArrayOrPath, as_array
from polaract.errors import PolaractError, SettingError
from polaract.files import replacing
from polaract.schemas import TOKEN_VARIABLE

CONNECT_TIMEOUT_S = 10.0

Query: TypeAlias = dict[str, Any]
"""A list repeats its parameter, and None leaves it out."""


class ServiceError(PolaractError):
    """The service refused a request. `status` is the HTTP status, and `detail` the cause."""

    def __init__(self, status: int, body: bytes | bytearray) -> None:
        super().__init__("")
        self.args = status, body  # By which it is pickled.
        self.status, self.detail = status, body.decode(errors="replace")
        with suppress(ValueError, KeyError, TypeError):
            self.detail = json.loads(body)["detail"]

    def __str__(self) -> str:
        return f"{self.status}: {self.detail}"


class UnreachableError(PolaractError, ConnectionError):
    """The service can't be reached, or stopped in the middle of its answer."""


class Connection:
    """Each request has a socket of its own, so threads can share this and nothing needs closing."""

    def __init__(self, url: str, token: str | None, timeout_s: float) -> None:
        parts = urlsplit(url.rstrip("/"))
        if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc:
            raise SettingError("url must be like http://127.0.0.1:8000, with no password in it")
        self.url, self.timeout_s = f"{parts.scheme}://{parts.netloc}{parts.path}", timeout_s
        token = (token or os.environ.get(TOKEN_VARIABLE, "")).strip()
        if not token.isprintable():  # The libraries' own errors would show it.
            raise SettingError("token must be one line of text")
        # Both libraries write headers as Latin-1, and the service reads the token as UTF-8.
        bearer = f"Bearer {token}".encode().decode("latin-1")
        self.headers = {"Authorization": bearer} if token else {}
        self.trust = ssl.create_default_context()  # The machine's own, with a plant's authority.

    def address(self, *path: object, query: Query | None = None) -> str:
        """Returns the URL of a route under /v1. Each part of the path stays one part."""
        route = "/".join(quote(str(part), safe="") for part in path)
        given = {key: _as_text(value) for key, value in (query or {}).items() if value is not None}
        return f"{self.url}/v1/{route}?{urlencode(given, doseq=True)}".removesuffix("?")

    @contextmanager
    def request(
        self,
        method: str,
        *path: object,
        query: Query | None = None,
        patient: bool = False,
        **body: Any,
    ) -> Iterator[httpx.Response]:
        """A `patient` request waits for as long as the service works on it."""
        try:
            with httpx.stream(
                method,
                self.address(*path, query=query),
                headers=httpx.Headers(self.headers, "latin-1"),
                timeout=httpx.Timeout(
                    None if patient else self.timeout_s, connect=CONNECT_TIMEOUT_S
                ),
                verify=self.trust,
                trust_env=False,  # A plant's proxy doesn't lead to its own machines.
                **body,
            ) as response:
                if not response.is_success:
                    raise ServiceError(response.status_code, response.read())
                yield response
        except httpx.TransportError as error:
            raise UnreachableError(f"no answer from the service at {self.url}: {error}") from error

    def call(self, method: str, *path: object, send: object = None, **options: Any) -> Any:
        """Sends `send` as JSON, in which NumPy's arrays and numbers may be, and reads JSON."""
        if send is not None:
            options["json"] = json.loads(json.dumps(send, default=lambda x: as_array(x).tolist()))
        with self.request(method, *path, **options) as response:
            return json.loads(response.read() or "null")

    def download(self, out: AnyPath, *path: object, query: Query | None = None) -> Path:
        """Writes the answer to a file, whole or not at all, without holding it in memory."""
        target = Path(out).expanduser()
        with (
            replacing(target) as draft,
            self.request("GET", *path, query=query) as response,
            draft.open("xb") as file,
        ):
            file.writelines(response.iter_bytes())
        return target


@contextmanager
def as_file(clip: ArrayOrPath) -> Iterator[tuple[str, IO[bytes]]]:
    """Gives a name and an open file to send. An array goes as a .npy, and a folder as a zip."""
    path = Path(clip).expanduser() if isinstance(clip, str | os.PathLike) else None
    if path and not path.is_dir():
        with path.open("rb") as saved:
            yield path.name, saved
        return
    with tempfile.TemporaryFile() as file:
        if path:
            with zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
                for member in filter(Path.is_file, path.rglob("*")):
                    archive.write(member, member.relative_to(path))
        else:
            np.save(file, as_array(clip))
        file.seek(0)
        yield f"{path.name}.zip" if path else "array.npy", file


def clip_query(options: Mapping[str, Any]) -> Query:
    """A cell's angles and a frame's sides go as one parameter each."""
    separators = {"cell": ",", "frame_size": "x"}
    return {
        key: separators.get(key, ",").join(map(str, value)) if np.ndim(value) else value
        for key, value in options.items()
    }


def _as_text(value: object) -> object:
    """A datetime without a time zone is local, as everywhere in Python."""
    return value.astimezone().isoformat() if isinstance(value, datetime) else value
