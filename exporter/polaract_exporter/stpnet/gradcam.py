"""Grad-CAM: where in a clip, and when, the network finds its evidence for a label."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from polaract.clips.frame import Frames
from polaract.clips.sampling import even_indices
from polaract.errors import SettingError
from polaract.pipeline.classify import one_window
from polaract.polarization.reduce import Reduced
from polaract.polarization.views import Picture, View, render, sheet, titled, with_heat
from polaract.recognizers.actar.masking import PersonMask
from polaract.recognizers.bundle import Card
from polaract_exporter.stpnet.network import Network


@dataclass(frozen=True)
class GradCam:
    label: str
    score: float
    indices: list[int]  # The window's frames, by their numbers in the clip.
    frames: list[Reduced]
    heat: NDArray[np.float32]  # (T, H, W), from 0 to 1.

    def picture(self, tiles: int = 12, columns: int = 4) -> Picture:
        """Frames from the whole window, the hottest among them."""
        shown = np.array(even_indices(len(self.frames), tiles))
        hottest = self.heat.max((1, 2)).argmax()
        shown[abs(shown - hottest).argmin()] = hottest
        pictures = [self._tile(position) for position in shown]
        titled(pictures[0], f"frame {self.indices[shown[0]]}: {self.label} {self.score:.0%}")
        return sheet(pictures, columns)

    def _tile(self, position: int, width: int = 320) -> Picture:
        size = (width, round(width * self.heat.shape[1] / self.heat.shape[2]))
        picture = cv2.resize(render(self.frames[position], View.INTENSITY), size)
        return titled(with_heat(picture, self.heat[position]), f"frame {self.indices[position]}")


def explain(
    network: Network,
    card: Card,
    frames: Frames,
    label: str | None = None,
    layer: int | None = None,
    mask: PersonMask | None = None,
) -> GradCam:
    """On the clip's central window. `layer` counts from 1."""
    if label is not None and label not in card.labels:
        raise SettingError(f"--label {label}: the model has learnt {', '.join(card.labels)}")
    depth = len(network.branches[0].blocks)
    if layer is not None and not 1 <= layer <= depth:
        raise SettingError(f"--layer {layer}: the model's layers are 1 to {depth}")
    # A deep map of a streaming network spans seconds, and can't be laid on any one frame.
    layer = layer or (min(2, depth) if card.streams else depth)
    picked = [(index, mask(x) if mask else x) for index, x in one_window(card, frames)]
    window = torch.from_numpy(np.stack([x for _, x in picked], axis=1, dtype=np.float32))[None]

    seen = network.see(window, network.recipe.shrink)
    pairs = list(zip(network.branches, seen, strict=True))
    maps = [branch.blocks[:layer](x).detach().requires_grad_() for branch, x in pairs]
    pooled = [b.pool(b.blocks[layer:](x)) for b, x in zip(network.branches, maps, strict=True)]
    logits = network.logits(features := torch.cat(pooled, 1))[0]
    target = int(logits.argmax()) if label is None else card.labels.index(label)
    gradients = torch.autograd.grad(logits[target] - logits.mean(), maps)
    cam = torch.stack([_weighted(x, g) for x, g in zip(maps, gradients, strict=True)]).sum(0)
    cam = _smoothed(cam).relu()

    if card.streams:  # Unpadded in time, so each map belongs to the middle of what it saw.
        lost = card.frames - cam.shape[2]
        cam = functional.pad(cam, (0, 0, 0, 0, (lost + 1) // 2, lost // 2))
    heat = functional.interpolate(cam, window.shape[2:], mode="trilinear")[0, 0].detach()
    score = float(network.scores(features).detach()[0, target])
    indices, planes = map(list, zip(*picked, strict=True))
    scaled = (heat / heat.max().clamp(min=1e-20)).numpy()
    return GradCam(card.labels[target], score, indices, planes, scaled)


def _weighted(maps: Tensor, gradients: Tensor) -> Tensor:
    """Place by place. Just before average pooling that is Grad-CAM's own weighting by channel."""
    return (gradients * maps).sum(1, keepdim=True)


def _smoothed(cam: Tensor) -> Tensor:
    """Blurs away the stripes that a later layer's stride leaves in the gradient."""
    taps = torch.tensor([0.25, 0.5, 0.25])
    return functional.conv3d(cam, torch.outer(taps, taps)[None, None, None], padding=(0, 1, 1))
