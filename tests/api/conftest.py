import numpy as np
import pytest

from tests.programs import replayed, serving
from tests.samples import blobs, mosaic

TOKEN = "a-token-for-tests"


@pytest.fixture(scope="package")
def server(tmp_path_factory, models):
    folder = tmp_path_factory.mktemp("server")
    np.save(folder / "clip.npy", mosaic(blobs("left", 32)))
    config = {
        "models": models,
        "allowed_origins": ["https://dashboard.test"],
        "limits": {"upload_mb": 900, "uploads": 2, "clients": 3, "upload_idle_s": 2},
        "cameras": {
            "bench": replayed("clip.npy", layout="mosaic"),
            "plain": replayed("clip.npy", model=None),
        },
    }
    with serving(folder, config, token=TOKEN) as server:
        server.reaches("bench", "streaming")
        yield server
    assert TOKEN not in server.log.read_text()
