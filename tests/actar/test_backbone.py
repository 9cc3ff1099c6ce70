"""Fine-tuning from the frozen layers' maps, with the real backbone."""

import numpy as np
import pytest
import torch

from polaract_exporter.actar.backbone import Backbone
from polaract_exporter.pretrained import BACKBONES
from polaract_exporter.recipe import load_recipe
from tests.needs import need_pretrained


def tuned(tmp_path, *settings):
    """On stripes that run down in one label, and across in the other."""
    need_pretrained(BACKBONES["resnet18"])
    backbone = Backbone(load_recipe("actar", settings))
    before = {name: x.clone() for name, x in backbone.state_dict().items()}
    stripes = np.random.default_rng(0).integers(0, 255, (8, 1, 64, 3), np.uint8).repeat(64, 1)
    grids = np.concatenate([stripes[:4], stripes[4:].swapaxes(1, 2)])
    with (tmp_path / "maps").open("w+b") as file:
        maps = backbone.frozen_maps(grids, file)
    backbone.fine_tune(maps, [[0, 1], [2, 3], [4, 5], [6, 7]], np.arange(8) // 4)
    changed = [name for name, x in backbone.state_dict().items() if not x.equal(before[name])]
    return backbone, grids, maps, changed


def test_only_the_last_layers_learn_and_the_maps_give_what_the_grids_do(tmp_path, capsys):
    backbone, grids, maps, changed = tuned(tmp_path, "epochs=150", "tuned_layers=1")
    assert maps.shape == (8, 256, 4, 4)  # Those of ResNet-18's third stage.
    assert changed == [name for name in backbone.state_dict() if name.startswith("tuned")]
    assert "fits its grids after" in capsys.readouterr().err
    with torch.no_grad():
        whole = backbone(torch.tensor(grids).float()).numpy()
    assert backbone.features(maps) == pytest.approx(whole, abs=0.005 * float(whole.max()))


def test_without_a_number_of_layers_all_learn(tmp_path):
    backbone, _, _, changed = tuned(tmp_path, "epochs=1")
    assert changed == list(backbone.state_dict())
