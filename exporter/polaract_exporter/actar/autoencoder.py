"""The autoencoder of poses. Its error filters them, and its encoder embeds them for clustering."""

import copy
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from torch import Tensor, nn

from polaract.errors import SettingError
from polaract.recognizers.actar.encoding import MIRRORED_JOINTS
from polaract.recognizers.actar.evidence import ActarMethod

_CODE, STEPS, _BATCH = 14, 2500, 128
_JITTER = 0.012
_KEPT_SHARE = 0.99


class PoseEmbedding(nn.Module):
    threshold: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.encoder, self.decoder = _layers(width, _CODE), _layers(_CODE, width)
        self.clusterer = self.encoder
        self.register_buffer("threshold", torch.ones(()))

    def forward(self, encoded: Tensor) -> tuple[Tensor, Tensor]:
        """The embedding, and the error as a multiple of what real poses stay under."""
        error = (self.decoder(self.encoder(encoded)) - encoded).square().mean(1)
        return self.clusterer(encoded), error / self.threshold


def read_coco_poses(path: Path) -> NDArray[Any]:
    """(N, 17, 2): those with the whole body and some of the face, which stands in for the rest."""
    try:
        people = json.loads(path.read_bytes())["annotations"]
        poses = np.array([p["keypoints"] for p in people if "keypoints" in p], float)
        poses = poses.reshape(len(poses), 17, 3)
    except (ValueError, KeyError, TypeError) as error:
        raise SettingError(f"coco_poses: {path} is no COCO keypoints file ({error})") from error
    known = poses[..., 2] > 0
    poses = poses[known[:, 5:].all(1) & known[:, :5].any(1)]
    if len(poses) < 100:
        raise SettingError(f"coco_poses: {path} has {len(poses)} whole bodies, and 100 are needed")
    face_known = poses[:, :5, 2:] > 0
    face = np.mean(poses[:, :5, :2], axis=1, keepdims=True, where=face_known)
    poses[:, :5, :2] = np.where(face_known, poses[:, :5, :2], face)
    return poses[..., :2]


def fit_embedding(
    poses: NDArray[Any], method: ActarMethod, picture_side: int, seed: int
) -> PoseEmbedding:
    """From (N, 17, 2). A tenth is kept back to set the threshold."""
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    spare, poses = np.split(rng.permutation(poses), [max(len(poses) // 10, 1)])

    def encoded(some: NDArray[Any]) -> Tensor:
        return torch.from_numpy(method.encode(some, picture_side))

    model = PoseEmbedding(encoded(spare).shape[1])
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=STEPS)
    for _ in range(STEPS):
        batch = encoded(_varied(poses[rng.integers(len(poses), size=_BATCH)], rng))
        _descend(optimizer, model(batch)[1].mean())
        schedule.step()
    with torch.no_grad():
        errors = model(encoded(_varied(spare.repeat(4, axis=0), rng)))[1]
        model.threshold.fill_(errors.quantile(_KEPT_SHARE))
    if method.selection == "dec":
        sample = encoded(rng.permutation(poses)[:2000])
        model.clusterer = _sharpened(model.encoder, sample, method.key_poses, seed)
    return model.eval()


def _layers(first: int, last: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(first, 128), nn.SiLU(), nn.Linear(128, 128), nn.SiLU(), nn.Linear(128, last)
    )


def _varied(poses: NDArray[Any], rng: np.random.Generator) -> NDArray[Any]:
    """Mirrored, tilted, seen from more aside, and as unsteady as an estimator's."""
    centres = poses.mean(1, keepdims=True)
    offsets, count = poses - centres, len(poses)
    flipped = offsets[:, MIRRORED_JOINTS] * (-1, 1)
    offsets = np.where(rng.random((count, 1, 1)) < 0.5, flipped, offsets)
    offsets[..., 0] *= rng.uniform(0.7, 1.2, (count, 1))
    turned = (offsets[..., 0] + 1j * offsets[..., 1]) * np.exp(1j * rng.normal(0, 0.1, (count, 1)))
    size = np.ptp(poses, axis=1).max(1)[:, None, None]
    jitter = size * rng.normal(0, _JITTER, poses.shape)
    return np.asarray(centres + np.stack([turned.real, turned.imag], axis=2) + jitter)


def _sharpened(encoder: nn.Sequential, poses: Tensor, clusters: int, seed: int) -> nn.Sequential:
    """Deep embedded clustering: a copy of the encoder learns from its own surest assignments."""
    encoder = copy.deepcopy(encoder)
    kmeans = KMeans(min(clusters, len(poses)), random_state=seed).fit(
        encoder(poses).detach().numpy()
    )
    centres = nn.Parameter(torch.tensor(kmeans.cluster_centers_))
    optimizer = torch.optim.Adam([*encoder.parameters(), centres], 3e-4)
    for step in range(100):
        q = 1 / (1 + (encoder(poses)[:, None] - centres).square().sum(2))
        q = q / q.sum(1, keepdim=True)
        if step % 20 == 0:
            p = q.detach() ** 2 / q.detach().sum(0)
            p /= p.sum(1, keepdim=True)
        _descend(optimizer, (p * (p / q).log()).sum(1).mean())
    return encoder


def _descend(optimizer: torch.optim.Optimizer, loss: Any) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
