import os

import pytest

from tests import namespace


def need(condition: object, reason: str) -> None:
    """Skip the test unless the condition holds. CI must run everything, so there it fails."""
    if not condition:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def need_pretrained(*parts) -> None:
    """The tests have no network, so these must have been fetched before."""
    need(all(part.path.exists() for part in parts), "run `make pretrained` to fetch these weights")


def mounted(script: str) -> list[str]:
    """A command's prefix that first runs the script among mounts of its own."""
    need(namespace.isolated(), "this system refuses namespaces")
    return ["unshare", "-rm", "sh", "-c", f'{script} && exec "$@"', "-"]
