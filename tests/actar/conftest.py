import pytest

from polaract.recognizers.actar.people import PoseModels
from polaract_exporter.actar.parts import install_pose_models
from polaract_exporter.pretrained import BACKBONES, BLAZEPOSE, DETR
from tests.needs import need_pretrained


@pytest.fixture(scope="session")
def pose_models_folder(tmp_path_factory):
    need_pretrained(DETR, BLAZEPOSE, BACKBONES["resnet18"])
    install_pose_models(folder := tmp_path_factory.mktemp("pose_models"))
    return folder


@pytest.fixture(scope="session")
def pose_models(pose_models_folder, tmp_path_factory):
    """As the `actar` recipe serves them."""
    install_pose_models(folder := tmp_path_factory.mktemp("lean"), int8_detector=True, masks=False)
    return PoseModels(folder, "cpu")
