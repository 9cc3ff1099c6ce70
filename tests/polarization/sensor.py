"""A simulated sensor with a real one's flaws, built without the code under test."""

import numpy as np

from tests.samples import light, mosaic


class Sensor:
    """Its well holds 10,000 electrons, and its black level is 1/64 of the range."""

    def __init__(self, bits=8, shape=(96, 128), seed=0):
        self.rng = rng = np.random.default_rng(seed)
        self.top, self.shape, self.black = 2**bits - 1, shape, 2 ** (bits - 6)
        angles = np.tile(rng.normal(1, 0.012, (2, 2)), np.floor_divide(shape, 2))
        self.gain = angles * rng.normal(1, 0.01, shape) * np.linspace(1, 0.8, shape[1])
        self.dark = self.black * rng.normal(1, 0.05, shape)
        self.hot, self.dead = rng.random(shape) < 0.002, rng.random(shape) < 0.0005
        self.dark[self.hot] += self.top * rng.uniform(0.1, 2, self.hot.sum())
        self.gain[self.dead] = 0

    def film(self, level, aop=0, dop=0, frames=16):
        """Even light of so many counts."""
        planes = light(aop, dop, level)[:, None, None] * np.ones(np.floor_divide(self.shape, 2))
        per_count = 10_000 / self.top
        electrons = self.rng.poisson(mosaic(planes) * self.gain * per_count, (frames, *self.shape))
        counts = self.dark + (electrons + self.rng.normal(0, 2.4, electrons.shape)) / per_count
        return counts.round().clip(0, self.top).astype("u1" if self.top < 256 else "u2")
