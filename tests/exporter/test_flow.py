"""The network's optical flow, on pictures whose motion is known."""

import cv2
import numpy as np
import pytest
import torch

from polaract_exporter.stpnet.flow import FlowInput
from polaract_exporter.stpnet.inputs import shrunk
from tests.samples import light

Y, X = np.mgrid[:72, :96]
UNPOLARIZED = np.ones(4)


def blob(right=0, down=0, colour=UNPOLARIZED):
    return colour[:, None, None] * np.exp(-((X - 48.5 - right) ** 2 + (Y - 36.5 - down) ** 2) / 16)


def wall(right=0, down=0):
    waves = np.random.default_rng(0).uniform(-0.5, 0.5, (12, 2))
    return 1 + sum(0.03 * np.sin(a * (X - right) + b * (Y - down) + 9 * a) for a, b in waves)


def flow_of(motion, *frames):
    before, after = (motion(shrunk(torch.tensor(x).float()[None], 1)) for x in frames)
    return motion.flow(before, after)[0].numpy()


@pytest.mark.parametrize("colour", [UNPOLARIZED, light(20, 0.5, 1) - 1])
def test_a_known_shift_is_found_in_intensity_or_in_polarization(colour):
    flow = flow_of(FlowInput(["stokes"], [1]), 1 + blob(0, 0, colour), 1 + blob(0.5, -0.25, colour))
    found = 2 * np.arctanh(flow[:2, 18, 24] - flow[:2, 0, 0])
    assert found == pytest.approx([0.5, -0.25], abs=0.06)


def test_noise_gives_no_steady_flow_and_hides_no_motion():
    rng = np.random.default_rng(0)
    frames = [rng.poisson(100 * (1 + 2 * blob(right))) for right in (0, 1)]
    steady = flow_of(FlowInput(["stokes"], [1]), *frames)
    assert np.mean(abs(steady[0, :10]) > 0.05) < 0.01
    assert cv2.blur(steady[0], (5, 5))[18, 24] > 0.15


@pytest.mark.parametrize("camera", [(1.5, 0), (-1, 1.2)])
def test_the_cameras_own_motion_is_taken_out(camera):
    def scene(right, down, own):
        return wall(right, down) + blob(right + own, down)

    motion = FlowInput(["intensity"], [1, 2])
    steady = flow_of(motion, scene(*camera, 0), scene(*camera, 0.6))
    shaken = flow_of(motion, scene(0, 0, 0), scene(*camera, 0.6))
    assert shaken[:, 18, 24] == pytest.approx(steady[:, 18, 24], abs=0.1)
    assert steady[0, 18, 24] > 0.2
    assert abs(shaken[:, 3:9, 3:-3]).mean() < 0.05


@pytest.mark.parametrize("inputs", ["raw", "stokes", "pol"])
def test_only_what_moves_shows_its_polarization(inputs):
    def seen(dop, right):
        colour = light(20, dop, 3)
        return flow_of(FlowInput([inputs], [1]), *(1 + blob(x, 0, colour) for x in (0, right)))

    assert seen(0.4, 1)[-1].max() > 0.2
    assert seen(0, 1)[-1].max() < 0.01
    assert not seen(0.4, 0).any()
