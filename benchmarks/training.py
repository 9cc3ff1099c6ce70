"""The CPU time of a training step of `stpnet`, beside 0.1.0's recipe in torch's plain layers.

python benchmarks/training.py [--frames 35]
"""

import argparse
import time
from functools import partial

import numpy as np
import torch

from polaract.heap import keep_freed_tensors
from polaract_exporter.recipe import load_recipe
from polaract_exporter.stpnet import fitting
from polaract_exporter.stpnet.augment import augmented
from polaract_exporter.stpnet.network import Network

FIRST_RECIPE = [
    "flow_kind=plain",
    "layers=[{filters: 16, stride: 2}, {filters: 32, stride: 2}, {filters: 48},"
    " {filters: 64, stride: 2}, {filters: 96}, {filters: 96}]",
]


def network_of(*settings):
    network = Network(load_recipe("stpnet", settings), labels=8)
    network.branches[0].blocks.to(memory_format=torch.channels_last_3d)
    return network


def plain(network, windows, mixed):
    seen = [network.see(x)[0].contiguous(memory_format=torch.channels_last_3d) for x in windows]
    with torch.autocast("cpu", torch.bfloat16, mixed):
        return network.features([torch.cat(seen)]).float()


def step_s(network, features_of, window, runs=3):
    """The least of some runs, with augmentation, flow, and the forward and backward passes."""
    rng, times_s = np.random.default_rng(0), []
    for _ in range(runs):
        start_s = time.process_time()
        batch = [augmented(window, rng) for _ in range(network.recipe.batch)]
        windows = [torch.from_numpy(x).permute(3, 0, 1, 2)[None] for x in batch]
        network.logits(features_of(network, windows)).square().sum().backward()
        times_s.append(time.process_time() - start_s)
    return min(times_s)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--frames", type=int, default=35)
    frames = parser.parse_args().frames
    torch.set_num_threads(1)
    window = np.random.default_rng(0).random((frames, 85, 102, 4), np.float32)
    precisions = {"float32": False}
    if torch.cpu._is_avx512_bf16_supported():
        precisions["bfloat16"] = True

    def times_s(features_of, *settings):
        network = network_of(f"frames={frames}", *settings)
        return [step_s(network, partial(features_of, mixed=x), window) for x in precisions.values()]

    before = times_s(plain, *FIRST_RECIPE)
    keep_freed_tensors()
    for name, a, b in zip(precisions, before, times_s(fitting._features), strict=True):
        print(f"{name}: plain {a:.2f} s, ours {b:.2f} s: {a / b:.2f} times as fast")
