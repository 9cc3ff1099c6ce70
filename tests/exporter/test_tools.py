import csv

import cv2
import numpy as np
import pytest
import torch

from polaract import SHIPPED_MODELS
from polaract.clips.frame import Frame
from polaract.clips.reader import Clip
from polaract.errors import BundleError
from polaract.evaluation.scoring import evaluate
from polaract.labels.datasets import read_examples
from polaract.pipeline.classify import classify, frames_for
from polaract.polarization.layouts import Layout
from polaract.polarization.reduce import Size
from polaract.recognizers.loading import load
from polaract.sources.simulated.scene import Scene
from polaract.sources.simulated.script import Action
from polaract_exporter.importing import import_model
from polaract_exporter.onnx_export import write_onnx
from polaract_exporter.simulate import SceneClip, Simulation
from polaract_exporter.stpnet.export import load_network
from polaract_exporter.stpnet.gradcam import explain
from tests.programs import output, refusal
from tests.samples import FPS, blobs


@pytest.mark.parametrize("action", [Action.PLACE, Action.REMOVE])
def test_grad_cam_is_hottest_where_and_when_the_scene_moves(action):
    take = SceneClip.find(7, action, 0)
    scene = Scene(take.seed)
    clip = [np.moveaxis(scene.render(episode, at).planes(), 0, 2) for at, episode in take.moments()]
    frames = [Frame(i, i / 4.5, planes.view, Layout.ANGLES) for i, planes in enumerate(clip)]
    found = explain(*load_network(SHIPPED_MODELS / "demo"), lambda: frames)
    time, y, x = np.unravel_index(found.heat.argmax(), found.heat.shape)
    around = np.array([clip[i] for i in found.indices[max(time - 2, 0) : time + 3]], np.float32)
    change = cv2.blur(np.ptp(around, axis=0).mean(2), (31, 31))
    assert found.label == action
    assert change[y, x] > np.quantile(change, 0.85)
    # No stripes: the map's next rows, 16 pixels off, are warm too.
    assert found.heat[time, max(y - 16, 0) : y + 17, x].min() > 0.2


def test_explain_draws_a_sheet_of_frames(bundle, tmp_path):
    np.save(tmp_path / "clip.npy", blobs("right"))
    arguments = tmp_path / "clip.npy", "--fps", FPS, "--out", tmp_path / "cam.png"
    output("polaract-exporter", "explain", bundle, *arguments)
    assert cv2.imread(tmp_path / "cam.png").shape == (720, 1280, 3)


class Foreign(torch.nn.Module):
    """Reads (N, T, H, W, 3) from 0 to 255, and gives logits."""

    def forward(self, x):
        return torch.stack([x[:, 0, 5, 7, 0], x[:, 3, 2, 1, 2]], 1) / 50


def test_an_imported_model_gets_its_own_axes_and_scale(tmp_path):
    write_onnx(Foreign(), {"x": torch.ones(1, 4, 24, 32, 3)}, ["y"], path := tmp_path / "own.onnx")
    card = import_model(path, tmp_path / "m", ["a", "b"], FPS, "intensity", "NTHWC", peak=255)
    np.save(tmp_path / "clip.npy", clip := blobs("left", 4))
    answer = classify(
        "m", load(tmp_path / "m"), frames_for(card, Clip(tmp_path / "clip.npy", fps=FPS))
    )
    grey = clip.mean(1) / clip.max((1, 2, 3))[:, None, None] * 255
    expected = Foreign()(torch.tensor(grey)[None, ..., None].expand(-1, -1, -1, -1, 3)).softmax(1)
    assert list(answer.scores.values()) == pytest.approx(expected[0].tolist(), abs=1e-4)

    with pytest.raises(BundleError, match="3 labels"):
        import_model(path, tmp_path / "n", ["a", "b", "c"], FPS, "intensity", "NTHWC", 255)
    arguments = "--out", tmp_path / "n", "--labels", "a,b", "--fps", 5, "--peak", 1
    assert "--axes" in refusal("polaract-exporter", "import", path, *arguments, "--axes", "NTHWC")
    assert not (tmp_path / "n").exists()


def test_the_demo_knows_freshly_simulated_clips(tmp_path):
    output("polaract-exporter", "simulate", "--out", tmp_path, "--clips", 1, "--seed", 321)
    rows = list(csv.DictReader((tmp_path / "manifest.csv").read_text().splitlines()))
    assert len({row["label"] for row in rows}) == 8
    assert evaluate(SHIPPED_MODELS / "demo", read_examples(tmp_path)).summary()["top1"] >= 7 / 8
    assert "not empty" in refusal("polaract-exporter", "simulate", "--out", tmp_path)


def test_each_room_of_the_sorting_task_shows_every_label(tmp_path):
    Simulation(tmp_path, size=Size(51, 42), task="sorting").write(1)
    pictures = [next(x.clip.frames(polarized=True)).planes() for x in read_examples(tmp_path)]
    corners = np.array(pictures)[..., :4, :4].mean((1, 2, 3))
    assert len(corners) == 4
    assert np.ptp(corners) < 2
