import os

import pytest


def need(condition: object, reason: str) -> None:
    """Skip the test unless the condition holds. CI must run everything, so there it fails."""
    if not condition:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
