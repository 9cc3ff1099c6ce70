"""ActAR's parts on real data: poses, the filter, and the choice of the key actor.

python -m benchmarks.people DATA, where DATA holds coco/ and actions/kth/.
"""

import json
import sys
import tempfile
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from polaract.clips.sampling import sample
from polaract.labels.datasets import read_examples
from polaract.recognizers.actar.actor import ranked_tracks
from polaract.recognizers.actar.encoding import polar
from polaract.recognizers.actar.evidence import ActarMethod
from polaract.recognizers.actar.people import PersonTracker, PoseModels
from polaract_exporter.actar.autoencoder import fit_embedding, read_coco_poses
from polaract_exporter.actar.parts import install_pose_models
from polaract_exporter.recipe import load_recipe

METHOD = load_recipe("actar").method
# COCO's spread of labels for each joint.
SIGMAS = np.array([26, 25, 25, 35, 35, 79, 79, 72, 72, 62, 62, 107, 107, 87, 87, 89, 89]) / 1000


def whole_people(coco):
    content = json.loads((coco / "keypoints.json").read_text())
    files = {image["id"]: image["file_name"] for image in content["images"]}
    for person in content["annotations"]:
        joints, (x, y, width, height) = np.reshape(person["keypoints"], (17, 3)), person["bbox"]
        if joints[5:, 2].all():
            picture = cv2.imread(coco / "images" / files[person["image_id"]], cv2.IMREAD_GRAYSCALE)
            yield picture, np.array([x, y, x + width, y + height]), joints, person["area"]


def mean_oks(pose_models, coco):
    scores = []
    for picture, box, joints, area in whole_people(coco):
        squared = np.square(pose_models.pose(picture, box)[:, :2] - joints[:, :2]).sum(1)
        scores.append(np.exp(-squared / (8 * area * SIGMAS**2))[joints[:, 2] > 0].mean())
    return np.mean(scores)


def filter_auc(coco):
    """A fifth of the poses are unseen. Three joints of each are thrown anywhere in its box."""
    rng = np.random.default_rng(0)
    poses = rng.permutation(read_coco_poses(coco / "poses.json"))
    real, model = (
        poses[: len(poses) // 5],
        fit_embedding(poses[len(poses) // 5 :], ActarMethod(), 1, 0),
    )
    broken = real.copy()
    for pose in broken:
        pose[rng.choice(17, 3, replace=False)] = rng.uniform(pose.min(0), pose.max(0), (3, 2))
    errors = model(torch.tensor(polar(np.concatenate([real, broken]))))[1].detach().numpy()
    rejected = (errors[: len(real)] > 1).mean()
    return roc_auc_score(np.arange(len(errors)) >= len(real), errors), rejected


def mover_is_chosen(pose_models, kth, pairs):
    """A clip of someone who boxes, claps or waves, beside a still person with a camera's noise.

    The mover is on the left in every other pair, and half the size in every other two.
    """
    rng, examples = np.random.default_rng(0), read_examples(kth)
    standing = [example for example in examples if example.label.startswith(("box", "hand"))]
    for pair in range(pairs):
        mover, still = (_pictures(e, 20) for e in rng.choice(standing, 2, replace=False))
        person_tracker, window, on_left = PersonTracker(pose_models, METHOD), [], pair % 2
        for picture in mover:
            if pair // 2 % 2:
                small = cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
                picture = np.pad(small, ((120, 120), (80, 80)), "edge")
            noisy = (still[0] + rng.normal(0, 2, still[0].shape)).clip(0, 255).astype(np.uint8)
            window.append(
                person_tracker.update(np.hstack([picture, noisy][:: 1 if on_left else -1]))
            )
        tracks = ranked_tracks(window)
        boxes = [m.people[track].box for track in tracks[:1] for m in window if track in m.people]
        yield bool(boxes) and (np.mean(boxes, axis=0)[::2].mean() < 320) == on_left


def _pictures(example, count):
    frames = (f for f in example.clip.frames(polarized=False) if f.index in example.span)
    planes = (frame.planes()[0][:, 40:120] for frame in islice(sample(frames, 10), count))
    return [cv2.resize(plane, (320, 480)) for plane in planes]


if __name__ == "__main__":
    data = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        install_pose_models(Path(folder), int8_detector=METHOD.int8_detector, masks=False)
        pose_models = PoseModels(Path(folder), "cpu")
    print(f"mean OKS, given true boxes: {mean_oks(pose_models, data / 'coco'):.3f}", flush=True)
    print("filter AUC: {:.3f}; real poses rejected: {:.1%}".format(*filter_auc(data / "coco")))
    chosen = np.array(list(mover_is_chosen(pose_models, data / "actions" / "kth", 30)))
    larger = np.arange(30) // 2 % 2 == 1
    print(f"mover: {chosen.sum()} of 30; if smaller: {chosen[larger].sum()} of {larger.sum()}")
