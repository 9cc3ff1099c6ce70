import fcntl
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from polaract.cache import cache_folder
from tests.needs import need
from tests.samples import FPS, QUICK, write_data_set

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


USERS_PRETRAINED = cache_folder() / "pretrained"

# Groups of tests start in this order, so that no worker is left with a long one at the end. The
# first three don't all wait for `models`. Those that follow live cameras come before the rest,
# which keep a core busy, and so run beside one such group at most: the exporter's.
FIRST_GROUPS = (
    "exporter", "cluster", "api", "gige", "runtime/test_service", "runtime/test_operating",
    "page/test_loop", "delivery/test_delivery", "runtime/test_changes", "page/test_views",
    "sources/test_stream", "sources/test_stream_served", "library/test_client_stream",
    "test_deployment", "actar/test_real", "test_docs", "teaching/test_teach", "cli/test_commands",
    "cli/test_archives", "recognizers/test_stpnet", "library/test_models",
)  # fmt: skip


@pytest.fixture(scope="session", autouse=True)
def own_environment(tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    if USERS_PRETRAINED.is_dir():
        (cache / "pretrained").symlink_to(USERS_PRETRAINED)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("POLARACT_CACHE", str(cache))
        patch.delenv("POLARACT_TOKEN", raising=False)
        patch.delenv("GENICAM_GENTL64_PATH", raising=False)
        yield


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("POLARACT_TEST_DATA")
    need(folder, "POLARACT_TEST_DATA names no folder of real test data")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def data_set(tmp_path_factory):
    return write_data_set(tmp_path_factory.mktemp("data"))


def made_once(tmp_path_factory, name, make):
    """Returns this worker's copy of a folder that only the first worker to ask for it makes."""
    own = tmp_path_factory.getbasetemp()
    made = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / f"shared-{name}"
    with made.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not made.exists():
            make(draft := tmp_path_factory.mktemp("draft"))
            draft.rename(made)
    return shutil.copytree(made, tmp_path_factory.mktemp(name), dirs_exist_ok=True)


@pytest.fixture(scope="session")
def models(tmp_path_factory, data_set):
    """A folder with `blobs`, a small STP-Net that has learnt which way a blob drifts."""

    def make(folder):
        from polaract_exporter.recipe import load_recipe
        from polaract_exporter.training import Data, train

        # So it is right by a wide margin with any seed, and so with any processor's rounding.
        recipe = load_recipe("stpnet", [*QUICK, "epochs=80", "augment=false"])
        train(recipe, Data(data_set, fps=FPS, test_subjects=["s0"]), folder / "blobs")

    return made_once(tmp_path_factory, "models", make)


@pytest.fixture(scope="session")
def bundle(models):
    return models / "blobs"


@pytest.fixture(scope="session")
def float_bundle(bundle, tmp_path_factory):
    """The same, but served in float32, and so exactly as its window.onnx answers."""
    folder = tmp_path_factory.mktemp("float") / "blobs"
    return shutil.copytree(bundle, folder, ignore=shutil.ignore_patterns("step.*.onnx"))


@pytest.fixture(scope="session")
def model(bundle):
    from polaract.recognizers.loading import load

    return load(bundle)


@pytest.fixture(scope="session")
def taught_bundle(tmp_path_factory):
    """A model that has been taught which way a square moves."""

    def make(folder):
        from polaract.training.teaching.teacher import teach
        from tests.teaching.footage import clips

        teach(clips(["left", "right", "up"], 5), folder / "square")

    return made_once(tmp_path_factory, "taught", make) / "square"


@pytest.fixture(scope="session")
def taught(taught_bundle):
    from polaract.recognizers.loading import load

    return load(taught_bundle)


def group_of(item):
    """A group runs on one worker, and so shares its fixtures. All GigE cameras share a network."""
    path = item.path.relative_to(Path(__file__).parent).with_suffix("")
    return path.parts[0] if path.parts[0] in FIRST_GROUPS else str(path)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.xdist_group(group_of(item)))
        if "models" in item.fixturenames:
            item.add_marker(pytest.mark.trained)
    places = {group: place for place, group in enumerate(FIRST_GROUPS)}
    items.sort(key=lambda item: places.get(group_of(item), len(places)))


def pytest_addoption(parser):
    parser.addoption("--exhaustive", action="store_true", help="Run the slow GigE checks in full.")
