"""The CPU time of a training step of `stpnet`, beside 0.1.0's recipe in torch's plain layers.

python benchmarks/training.py [--frames 35]
"""

import argparse
import time

import numpy as np
import torch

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


def plain(network, windows):
    seen = [network.see(x)[0].contiguous(memory_format=torch.channels_last_3d) for x in windows]
    return network.features([torch.cat(seen)])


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
    before_s = step_s(network_of(f"frames={frames}", *FIRST_RECIPE), plain, window)
    fitting._keep_freed_memory()
    after_s = step_s(network_of(f"frames={frames}"), fitting._features, window)
    print(f"plain {before_s:.2f} s, ours {after_s:.2f} s: {before_s / after_s:.2f} times as fast")
