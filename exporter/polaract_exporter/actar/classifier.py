"""How ActAR's head sees its inputs: the grid's features, the movement, and the motion."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.kernel_approximation import Nystroem
from torch import Tensor, nn

_LANDMARKS, _OUTLYING = 512, 0.02


class Standardised(nn.Module):
    """Clips and scales each feature, so that two of these samples are about 1 apart."""

    def __init__(self, samples: NDArray[Any]) -> None:
        super().__init__()
        low, high = np.quantile(samples, [_OUTLYING, 1 - _OUTLYING], axis=0)
        x = samples.clip(low, high)
        scale = 1 / (x.std(0) + 0.1 * np.median(x.std(0)) + 1e-3)
        scale /= np.sqrt(2 * (x * scale).var(0).sum() + 1)
        self.low, self.high, self.mean, self.scale = map(_parameter, (low, high, x.mean(0), scale))

    def forward(self, x: Tensor) -> Tensor:
        return (x.maximum(self.low).minimum(self.high) - self.mean) * self.scale


class Likeness(Standardised):
    """Features whose products are a Gaussian kernel, from the likeness to some of the samples.

    A linear head grows surer the further a wrong pose throws a feature. Here it grows less sure.
    """

    def __init__(self, samples: NDArray[Any]) -> None:
        super().__init__(samples)
        points = super().forward(torch.tensor(samples)).double().numpy()
        kernel = Nystroem(gamma=1, n_components=min(len(points), _LANDMARKS), random_state=0)
        self.landmarks = _parameter(kernel.fit(points).components_)
        self.whitening = _parameter(kernel.normalization_.T)

    def forward(self, x: Tensor) -> Tensor:
        offsets = super().forward(x)[:, None] - self.landmarks
        return (-offsets.square().sum(2)).exp().double().matmul(self.whitening.double()).float()


class SideBySide(nn.ModuleList):
    """Takes an input for each of its parts."""

    def forward(self, *inputs: Tensor) -> Tensor:
        return torch.cat([part(x) for part, x in zip(self, inputs, strict=True)], 1)


def _parameter(values: NDArray[Any]) -> nn.Parameter:
    return nn.Parameter(torch.tensor(values).float(), requires_grad=False)
