import shutil

import numpy as np
import pytest
import torch

from polaract.clips.reader import Clip
from polaract.config import Config
from polaract.errors import ClipError, SettingError
from polaract.pipeline.classify import classify, frames_for
from polaract.polarization.stokes import aop_degrees, dop, stokes
from polaract.recognizers.loading import load
from polaract.runtime.registry import ModelRegistry
from polaract.training.augment import mirrored, turned_light
from polaract_exporter.comparison import built_in_lists, compare, read_rows
from polaract_exporter.pretrained import BACKBONES, BLAZEPOSE, DETR
from polaract_exporter.recipe import Layer, StpNetRecipe, built_in, load_recipe
from polaract_exporter.stpnet.inputs import derive
from polaract_exporter.stpnet.network import ConvBlock, Network
from polaract_exporter.training import Data, train
from tests.needs import need_pretrained
from tests.samples import FPS, QUICK, SPEEDS, blobs, light

TINY = [f"fps={FPS}", "size=32x24", "epochs=1"]


def every_network():
    """Each built-in recipe and row, once, at a tiny size."""
    rows = read_rows([*built_in(), *built_in_lists()], [], seeds=1)
    recipes = [row.recipes[0] for row in rows if isinstance(row.recipes[0], StpNetRecipe)]
    tiny = {"fps": FPS, "size": load_recipe("stpnet", TINY).size, "epochs": 1}
    unique = {}
    for recipe in (r.model_copy(update=tiny) for r in recipes):
        unique.setdefault(
            recipe.model_dump_json(exclude={"optimizer", "learning_rate", "batch"}), recipe
        )
    return list(unique.values())


@pytest.fixture(scope="module")
def masked_data(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("masked"), ["path,label,mask"]
    mask = np.zeros((37, 12, 16), np.uint8)
    mask[:, 2:10] = 1
    np.save(folder / "mask.npy", mask)
    for label in ("left", "right"):
        np.save(folder / f"{label}.npy", blobs(label, 37))
        rows.append(f"{label}.npy,{label},mask.npy")
    (folder / "manifest.csv").write_text("\n".join(rows))
    return folder


@pytest.mark.parametrize("recipe", every_network())
def test_every_recipe_trains_exports_and_serves(recipe, masked_data, tmp_path):
    if recipe.backbone:
        need_pretrained(BACKBONES[recipe.backbone])
    if recipe.mask == "person":
        need_pretrained(DETR, BLAZEPOSE)
        recipe = recipe.model_copy(update={"fps": 2, "frames": 3})
    card = train(recipe, Data(masked_data, fps=FPS), tmp_path / "m")
    model = load(tmp_path / "m")
    clip = Clip(masked_data / "left.npy", fps=FPS, mask=masked_data / "mask.npy")
    answer = classify("m", model, frames_for(card, clip))
    assert sum(answer.scores.values()) == pytest.approx(1)
    assert card.results.export_difference < 1e-3
    if recipe.mask == "supplied":
        with pytest.raises(ClipError, match="trained on masked frames"):
            frames_for(card, Clip(clip.path, fps=FPS))
        cameras = {"a": {"source": {"type": "simulated"}, "model": "m"}}
        with pytest.raises(SettingError, match="needs masks"):
            ModelRegistry(Config(models=tmp_path, cameras=cameras))
    shutil.rmtree(tmp_path / "m")


@pytest.mark.parametrize(
    ("time", "stride", "shape"), [(3, 1, (2, 6, 8)), (5, 2, (4, 6, 8)), (3, 2, (5, 1, 1))]
)
def test_an_input_shorter_than_the_kernel_gets_its_gradient_in_bfloat16(time, stride, shape):
    layer = Layer(filters=64, time=time, space=3, stride=stride)
    block = ConvBlock(64, layer, load_recipe("stpnet-paper", ["dropout=0"]))
    x = torch.rand(2, 64, *shape).contiguous(memory_format=torch.channels_last_3d)
    [expected] = torch.autograd.grad(block(x).square().sum(), block.conv.weight)
    for _ in range(4):
        with torch.autocast("cpu", torch.bfloat16):
            loss = block(x).float().square().sum()
        for size in range(6, 21):  # It leaves freed memory full of NaN.
            torch.full((2**size,), torch.nan, dtype=torch.bfloat16)
        [found] = torch.autograd.grad(loss, block.conv.weight)
        assert (found - expected).norm() < 0.1 * expected.norm()


def test_a_mask_blacks_out_the_background(masked_data):
    clip = Clip(masked_data / "left.npy", fps=FPS, mask=masked_data / "mask.npy")
    expected = blobs("left", 37)[0] * ((np.arange(24) >= 4) & (np.arange(24) < 20))[:, None]
    assert np.array_equal(next(clip.frames(polarized=True)).planes(), expected)


@pytest.mark.parametrize(
    ("name", "inputs", "millions"),
    [("n-s", "raw", 0.59), ("n-st", "raw", 1.75), ("n-st", "raw|stokes|pol", 5.25)],
)
def test_the_baselines_have_the_papers_parameter_counts(name, inputs, millions):
    network = Network(load_recipe(name, [f"inputs={inputs}"]), labels=7)
    assert round(sum(p.numel() for p in network.parameters()) / 1e6, 2) == millions


@pytest.mark.parametrize(("name", "layer"), [("stpnet-paper", 0), ("n-st", 1)])
def test_a_network_that_sees_the_picture_starts_blind_to_a_still_scene_and_to_flicker(name, layer):
    torch.manual_seed(0)
    conv = Network(load_recipe(name), labels=7).branches[0].blocks[layer].conv
    still, flicker = torch.rand(1, 4, 1, 9, 9), torch.rand(1, 1, 9, 1, 1)
    conv.bias, inside = None, np.s_[..., 1:-1, 1:-1, 1:-1]
    assert conv(still + flicker)[inside].abs().max() < 1e-5
    assert conv(torch.rand(1, 4, 9, 9, 9))[inside].abs().max() > 0.1


def test_the_pol_input_is_angle_degree_and_intensity():
    planes = torch.tensor(light(60, 0.4, 1)).view(1, 4, 1, 1)
    assert derive(planes, "pol").flatten().tolist() == pytest.approx([60 / 90, 0.4, 2], abs=1e-3)


def test_augmented_light_is_physical():
    planes = light(30, 0.5).astype(np.float32)
    turned, flipped = turned_light(20) @ planes, mirrored(planes.reshape(1, 1, 1, 4)).ravel()
    assert (aop_degrees(stokes(turned)), dop(stokes(turned))) == pytest.approx((50, 0.5), abs=1e-3)
    assert aop_degrees(stokes(flipped)) == pytest.approx(150, abs=1e-3)


def test_compare_tables_its_rows_and_keeps_finished_runs(data_set, tmp_path):
    (tmp_path / "list.yaml").write_text("rows: [{name: a|b, recipe: stpnet, set: [inputs=raw]}]")
    rows = read_rows([str(tmp_path / "list.yaml")], [*QUICK, "epochs=1"], seeds=2)
    data = [Data(data_set, fps=FPS, test_subjects=["s0"])]
    table = compare(rows, data, tmp_path / "out")
    assert table.splitlines()[2].startswith("| a\\|b | 0.01 M | ")
    assert "±" in (tmp_path / "out" / "table.md").read_text()
    written = [path.stat().st_mtime_ns for path in sorted(tmp_path.glob("out/*/step.onnx"))]
    assert compare(rows, data, tmp_path / "out") == table
    assert [path.stat().st_mtime_ns for path in sorted(tmp_path.glob("out/*/step.onnx"))] == written
    assert len(written) == 2
    assert set(load(next(tmp_path.glob("out/*1"))).card.labels) == set(SPEEDS)


def test_compare_counts_each_fold_by_its_clips(data_set, tmp_path):
    folds = [Data(data_set, fps=FPS, test_subjects=names) for names in (["s0"], ["s1", "s2"])]
    table = compare(read_rows(["stpnet"], [*QUICK, "epochs=1"], seeds=1), folds, tmp_path)
    cards = [load(bundle).card for bundle in sorted(tmp_path.glob("*fold*"))]
    assert [card.training.subjects["test"] for card in cards] == [["s0"], ["s1", "s2"]]
    one, two = (card.results.test.f1 for card in cards)
    assert one != two and f"| {(one + 2 * two) / 3:.3f} |" in table
