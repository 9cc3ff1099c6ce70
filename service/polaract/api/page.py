"""The live page: plain files from the package, which load nothing from other hosts."""

import base64
import hashlib
import re
from collections.abc import Mapping
from pathlib import Path

from starlette.responses import HTMLResponse

STATIC = Path(__file__).with_name("static")


def page(name: str, status: int = 200, headers: Mapping[str, str] | None = None) -> HTMLResponse:
    text = (STATIC / name).read_text("utf-8")
    # The sign-in page is all that a stranger may fetch, so its script and style lie in it.
    inline = re.findall(r"(?s)<(?:script|style)>(.*?)</", text)
    digests = (base64.b64encode(hashlib.sha256(part.encode()).digest()).decode() for part in inline)
    sources = " ".join(["'self'", *(f"'sha256-{digest}'" for digest in digests)])
    policy = f"default-src {sources}; frame-ancestors 'none'; "
    policy += "img-src 'self' blob: data:; media-src blob:"
    own = {"Content-Security-Policy": policy, "Cache-Control": "no-cache"}
    return HTMLResponse(text, status, own | dict(headers or {}))
