"""Step graphs of lower precision. A bundle keeps each only if it answers as the float one does."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from polaract.progress import console, track
from polaract.recognizers.bundle import Card
from polaract.recognizers.stepping import Stepper
from polaract.recognizers.stpnet import STEP_GRAPHS
from polaract.session import Session
from polaract_exporter.recipe import StpNetRecipe
from polaract_exporter.stpnet.dataset import WindowDataset
from polaract_exporter.stpnet.export import write_step
from polaract_exporter.stpnet.int8 import Int8Layers, calibrate
from polaract_exporter.stpnet.network import Network, each_frame
from polaract_exporter.stpnet.step import BatchStep, Layers, Step

LEAST_AGREEMENT = 0.99
LARGEST_MEAN_DIFFERENCE = 0.02
_LEVEL = 0.1
_CALIBRATION_WINDOWS, _JUDGED_PASSES, _FEWEST_CLIPS = 48, 40, 3


@torch.no_grad()
def quantize(
    network: Network, card: Card, training: WindowDataset, validation: WindowDataset, bundle: Path
) -> dict[str, Any]:
    """Gives, for each precision, how faithful it was on the validation clips.

    It needs the float32 step graph in the bundle.
    """
    if not card.streams:
        return {}
    if len(validation) < _FEWEST_CLIPS:
        console.print("Too few validation clips to check int8 and float16, so float32 is served")
        return {}
    steps: dict[str, Step] = {"float16": BatchStep(network, partial(Layers, dtype=torch.float16))}
    if not network.recipe.leak:
        grids = calibrate(network, training.some_windows(_CALIBRATION_WINDOWS))
        steps["int8"] = Step(network, lambda branch: Int8Layers(branch, grids[branch]))
    for precision, step in steps.items():
        write_step(step, bundle / STEP_GRAPHS[precision])

    windows = validation.some_windows(min(_JUDGED_PASSES, 2 * len(validation)))
    clips = [_frames_of(window, network.recipe) for window in windows]
    scores = {
        name: _passing(clips, Stepper(Session(bundle / STEP_GRAPHS[name]), card.labels))
        for name in track(["float32", *steps], "Checking int8 and float16")
    }
    findings = {name: _compared(scores["float32"], scores[name]) for name in steps}
    for name in (name for name, finding in findings.items() if not finding["served"]):
        (bundle / STEP_GRAPHS[name]).unlink()
        console.print(f"In {name} the model answers differently, so float32 is served in its place")
    return findings


def _frames_of(window: Tensor, recipe: StpNetRecipe) -> list[NDArray[Any]]:
    """Frames from which a step graph gets this shrunk window back."""
    frames, (width, height), shrink = each_frame(window), recipe.size, recipe.shrink
    if not recipe.service_shrinks:
        frames = functional.interpolate(frames, scale_factor=shrink)
        frames = functional.pad(frames, (0, width % shrink, 0, height % shrink))
    return list(frames.numpy())


def _passing(clips: list[list[NDArray[Any]]], stepper: Stepper) -> NDArray[Any]:
    """The scores while each clip passes through the window, with a still scene before and after.

    So there are idle windows, and each share of an action's start and end.
    """
    stream, scores = stepper.stream(), []
    for frames in clips:
        still = len(frames) - 1
        for number, frame in enumerate(frames[:1] * still + frames + frames[-1:] * still):
            stream.update(frame)
            scores += [stream.scores] * (number >= still)
    return np.array(scores)


def _compared(exact: NDArray[Any], scores: NDArray[Any]) -> dict[str, Any]:
    """Where two labels are about level, as at an action's edge, either is right."""
    chosen = exact[np.arange(len(exact)), scores.argmax(1)]
    agreement = float(np.mean(chosen >= exact.max(1) - _LEVEL))
    difference = float(abs(scores - exact).max(1).mean())
    return {
        "windows": len(exact),
        "agreement": agreement,
        "mean_difference": difference,
        "served": agreement >= LEAST_AGREEMENT and difference <= LARGEST_MEAN_DIFFERENCE,
    }
