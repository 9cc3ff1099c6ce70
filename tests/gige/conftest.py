from pathlib import Path

import pytest

from tests.gige.rig import build_producer, missing
from tests.namespace import isolated
from tests.needs import need


@pytest.fixture(scope="session")
def producer(tmp_path_factory: pytest.TempPathFactory) -> Path:
    reason = missing()
    need(reason is None, reason or "")
    need(isolated(), "the GigE rig needs a network namespace, and this system refuses one")
    return build_producer(tmp_path_factory.mktemp("producer"))
