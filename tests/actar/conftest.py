import pytest

from polaract.recognizers.actar.watching import Eyes
from polaract_exporter.actar.parts import install_eyes
from polaract_exporter.pretrained import BACKBONES, BLAZEPOSE, DETR
from tests.needs import need_pretrained


@pytest.fixture(scope="session")
def eyes_folder(tmp_path_factory):
    need_pretrained(DETR, BLAZEPOSE, BACKBONES["resnet18"])
    install_eyes(folder := tmp_path_factory.mktemp("eyes"))
    return folder


@pytest.fixture(scope="session")
def eyes(eyes_folder):
    return Eyes(eyes_folder, "cpu")
