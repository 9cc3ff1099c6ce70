"""Who may use the service. It wraps every route, so none can be left open by oversight."""

import ipaddress
import secrets
import socket
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from polaract.api.problems import problem
from polaract.config import TOKEN_VARIABLE, Config
from polaract.errors import SettingError

OPEN_PATHS = ("/health/live", "/health/ready")


def required_token(config: Config) -> str | None:
    token = config.token()
    address = _address(config.host)
    if token is None and not (address.is_loopback if address else config.host == "localhost"):
        raise SettingError(
            f"host: listening on {config.host or 'all addresses'} needs a token; "
            f"set {TOKEN_VARIABLE}, or token_file in the configuration"
        )
    return token


class Access:
    def __init__(self, app: ASGIApp, config: Config, token: str | None) -> None:
        self._app, self._token = app, token
        self._origins = {origin.rstrip("/") for origin in config.allowed_origins}
        self._names = {"localhost", config.host.lower(), *config.allowed_hosts}
        if token:
            self._names |= {socket.gethostname().lower(), f"{socket.gethostname()}.local".lower()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        guarded = scope["type"] != "lifespan" and scope["path"] not in OPEN_PATHS
        refusal = self._refusal(Headers(scope=scope)) if guarded else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, headers: Headers) -> Response | None:
        host, origin = headers.get("host", "").lower(), headers.get("origin", "").lower()
        # A web page can make a name of its own lead to this service, but not a bare address.
        if not self._is_ours(host):
            return problem(400, "the Host header names another site; add it to allowed_hosts")
        if origin and origin not in {f"http://{host}", f"https://{host}", *self._origins}:
            return problem(403, "the Origin header names another site; add it to allowed_origins")
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if self._token and not (scheme.lower() == "bearer" and self._is_token(given)):
            detail = "send the token as `Authorization: Bearer ...`"
            return problem(401, detail, {"WWW-Authenticate": "Bearer"})
        return None

    def _is_token(self, given: str) -> bool:
        return secrets.compare_digest(given.strip().encode("latin-1"), str(self._token).encode())

    def _is_ours(self, host: str) -> bool:
        with suppress(ValueError):
            name = urlsplit(f"//{host}").hostname or ""
            return "@" not in host and (name in self._names or _address(name) is not None)
        return False


def _address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with suppress(ValueError):
        return ipaddress.ip_address(text)
    return None
