"""One prediction, and one mosaic's reduction, in each way. All on one thread."""

from collections import deque
from functools import partial
from itertools import count, cycle

import cv2
import numpy as np
import openvino
import polanalyser
import torch

from benchmarks.speed.timing import costs
from polaract.pipeline.pipeline import Pipeline
from polaract.polarization.layouts import Layout
from polaract.polarization.pixel_formats import pixel_format
from polaract.recognizers.loading import load
from polaract.recognizers.stpnet import WINDOW_GRAPH
from polaract.session import Session
from polaract_exporter.stpnet.export import load_network

SENSOR = (2048, 2448)


@torch.no_grad()
def predictions(bundle, frames):
    network, card = load_network(bundle)
    window = np.stack(frames[: card.frames], axis=1, dtype=np.float32)[None]
    model = openvino.Core().read_model(bundle / WINDOW_GRAPH)
    model.reshape(list(window.shape))

    def in_openvino(precision):
        options = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": precision}
        return partial(openvino.compile_model(model, "CPU", options), window, share_inputs=True)

    jobs = {
        "PyTorch, window": partial(network, torch.from_numpy(window)),
        "ONNX Runtime, window": partial(Session(bundle / WINDOW_GRAPH).run, window),
        "OpenVINO, window": in_openvino("f32"),
        "OpenVINO, window in bfloat16": in_openvino("bf16"),
    }
    for precision in ("float32", "int8"):
        model = load(bundle, "cpu", precision=precision)
        small = [model.card.reduction(np.moveaxis(x, 0, 2), Layout.ANGLES) for x in frames]
        jobs[f"The step alone, {precision}"] = partial(_step, model.stream(), cycle(small))
    return costs(jobs)


def _step(stream, frames):
    """The frames must change, or the model would rest."""
    stream.update(next(frames))


@torch.no_grad()
def limit(bundle):
    """The step's multiply-adds, and their time at the core's rate for large float32 matrices."""
    network, card = load_network(bundle)
    counts = []
    for conv in (module for module in network.modules() if isinstance(module, torch.nn.Conv3d)):
        conv.register_forward_hook(
            lambda m, _, y: counts.append(m.weight.numel() * y[0, 0, 0].numel())
        )
    network(torch.ones(1, 4, card.frames, *card.size[::-1]))
    square = np.ones((1024, 1024), np.float32)
    [product] = costs({"product": lambda: square @ square}).values()
    return sum(counts), product.median * sum(counts) / 1024**3


def scripts(bundle, mosaics):
    """What a user would write with polanalyser and ONNX Runtime, and with polaract."""
    model, session = load(bundle, "cpu"), Session(bundle / WINDOW_GRAPH)
    card, pipeline, numbers = model.card, Pipeline(model), count()
    window = deque([np.ones((4, *card.size[::-1]), np.uint8)] * card.frames, card.frames)
    theirs, ours = cycle(mosaics), cycle(mosaics)

    def script():
        planes = polanalyser.demosaicing(next(theirs))
        window.append([cv2.resize(x, card.size, interpolation=cv2.INTER_AREA) for x in planes])
        session.run(np.stack(window, axis=1, dtype=np.float32)[None])

    def update():
        pipeline.update(next(ours), next(numbers) / card.fps, mosaic=True)

    for _ in range(card.frames):
        update()
    return costs({"polanalyser and ONNX Runtime": script, "polaract's `Pipeline`": update})


def reductions(bundle):
    card, rng = load(bundle, "cpu").card, np.random.default_rng(0)
    mosaic = rng.integers(256, size=SENSOR, dtype=np.uint8)
    packed = rng.bytes(mosaic.size * 3 // 2)

    def resized(planes):
        return [cv2.resize(plane, card.size, interpolation=cv2.INTER_AREA) for plane in planes]

    def sliced(picture):
        return resized(picture[y::2, x::2] for y in (0, 1) for x in (0, 1))

    def unpacked():
        a, b, c = np.frombuffer(packed, np.uint8).reshape(-1, 3).T.astype(np.uint16)
        return np.stack([a | (b & 15) << 8, b >> 4 | c << 4], axis=1).reshape(SENSOR)

    def ours(name, payload):
        return card.reduction(pixel_format(name).unpack(payload, *SENSOR[::-1]), Layout.MOSAIC)

    return costs(
        {
            "polanalyser, 8 bits": lambda: resized(polanalyser.demosaicing(mosaic)),
            "numpy, 8 bits": partial(sliced, mosaic),
            "polaract, 8 bits": partial(ours, "Mono8", mosaic.tobytes()),
            "numpy, 12p": lambda: sliced(unpacked()),
            "polaract, 12p": partial(ours, "Mono12p", packed),
        }
    )
