import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest

from polaract import SHIPPED_MODELS
from polaract.labels.datasets import read_examples
from polaract.recognizers.bundle import read_card
from polaract.recognizers.bundle_writing import write_card
from polaract.recognizers.loading import load
from polaract.recognizers.stepping import Stepper
from polaract.recognizers.stpnet import answer_alike
from polaract.session import Session
from polaract_exporter.stpnet import int8
from polaract_exporter.stpnet.renewing import renew
from tests.programs import eventually
from tests.samples import FPS, SPEEDS, blobs

LABELS = sorted(SPEEDS)


def scores(stream, frames):
    for frame in frames:
        stream.update(frame)
    return list(stream.predict().scores.values())


def alone(bundle, graph, frames):
    return scores(Stepper(Session(bundle / graph), LABELS).stream(), frames)


@pytest.mark.parametrize(
    ("graph", "tolerance"), [("step.int8.onnx", 0.03), ("step.fp16.onnx", 0.003)]
)
def test_lower_precision_stays_near_float(bundle, graph, tolerance):
    for clip in (blobs(label, 50, seed=99) for label in LABELS):
        assert alone(bundle, graph, clip) == pytest.approx(
            alone(bundle, "step.onnx", clip), abs=tolerance
        )


def test_streams_that_share_a_batch_dont_affect_each_other(bundle):
    stepper = Stepper(Session(bundle / "step.fp16.onnx"), LABELS, lanes=3)
    clips = [blobs(LABELS[seed % 3], 35 + 7 * seed, seed) for seed in range(5)]
    streams = [stepper.stream() for _ in clips]
    assert len({stream.batch for stream in streams}) == 2
    with ThreadPoolExecutor(5) as pool:
        together = list(pool.map(scores, streams, clips))
    expected = [alone(bundle, "step.onnx", clip) for clip in clips]
    assert np.allclose(together, expected, atol=0.003)

    batch, streams[1] = streams[1].batch, None
    assert (heir := stepper.stream()).batch is batch
    assert np.allclose(scores(heir, clips[0]), expected[0], atol=0.003)


def test_frames_that_come_during_a_run_share_the_next(bundle, monkeypatch):
    session, runs, free = Session(bundle / "step.fp16.onnx"), [], threading.Event()

    def bound(buffers):
        return lambda: (runs.append(buffers["due"].numpy().tolist()), free.wait(30))

    monkeypatch.setattr(session, "bound", bound)
    stepper = Stepper(session, LABELS, lanes=4)
    streams = [stepper.stream() for _ in range(4)]
    first, *others = (threading.Thread(target=s.update, args=[blobs("left")[0]]) for s in streams)
    first.start()
    eventually(lambda: runs)
    for thread in others:
        thread.start()
    time.sleep(0.5)  # They have started, and need only reach the lock.
    free.set()
    for thread in (first, *others):
        thread.join()
    assert runs == [[1, 0, 0, 0], [0, 1, 1, 1]]


def test_the_demo_is_served_in_int8_with_no_change_of_layout_between_layers(tmp_path):
    assert load(SHIPPED_MODELS / "demo", "cpu").precision == "int8"
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "run.onnx"), 3
    onnxruntime.InferenceSession(SHIPPED_MODELS / "demo/step.int8.onnx", options)
    nodes = [node.op_type for node in onnx.load(tmp_path / "run.onnx").graph.node]
    assert nodes.count("QLinearConv") == 6
    assert nodes.count("Transpose") <= 3  # Before the first, after the last, and in the head.


def test_a_graph_that_overflows_on_its_device_is_noticed(bundle, tmp_path):
    graph = onnx.load(bundle / "step.fp16.onnx")
    for weights in (w for w in graph.graph.initializer if w.data_type == w.FLOAT16):
        weights.raw_data = (onnx.numpy_helper.to_array(weights) * np.float16(99)).tobytes()
    onnx.save(graph, tmp_path / "loud.onnx")
    card, exact = read_card(bundle), Session(bundle / "step.onnx")
    assert answer_alike(exact, Session(bundle / "step.fp16.onnx"), card)
    assert not answer_alike(exact, Session(tmp_path / "loud.onnx"), card)


def test_an_unfaithful_graph_is_not_served(bundle, data_set, tmp_path, monkeypatch):
    assert read_card(bundle).results.precisions["int8"]["served"]
    monkeypatch.setattr(int8, "_LARGEST_WEIGHT", 0.6)
    card = renew(bundle, read_examples(data_set, fps=FPS), tmp_path)
    write_card(tmp_path, card)
    assert (
        card.results.precisions["int8"]["served"],
        card.results.precisions["float16"]["served"],
    ) == (False, True)
    assert load(tmp_path, "cpu").precision == "float32"
