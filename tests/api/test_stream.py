import json
import socket
from contextlib import ExitStack
from itertools import islice

import numpy as np
import pytest
from websockets.exceptions import InvalidStatus

from tests.programs import eventually, messages, replayed, serving
from tests.samples import blobs


def test_clients_are_limited_in_number(server):
    eventually(lambda: "polaract_clients 0" in server.http.get("/metrics").text)
    with ExitStack() as clients:
        for _ in range(3):
            clients.enter_context(server.stream("?camera=plain"))
        with pytest.raises(InvalidStatus, match="429"), server.stream():
            pass


def test_a_stalled_client_loses_only_its_own_messages_and_is_told_how_many(tmp_path, models):
    fast = tmp_path / "models" / "blobs"
    fast.mkdir(parents=True)
    (fast / "step.onnx").symlink_to(models / "blobs" / "step.onnx")
    card = json.loads((models / "blobs" / "model.json").read_text())
    # Long labels make long messages, which fill the kernel's buffers sooner.
    labels = [label * 500 for label in card["labels"]]
    (fast / "model.json").write_text(json.dumps(card | {"fps": 100, "labels": labels}))
    np.save(tmp_path / "clip.npy", blobs("left", 32))

    with serving(tmp_path, {"cameras": {"a": replayed("clip.npy", fps=100)}}) as server:
        server.reaches("a", "streaming")
        narrow = socket.socket()
        narrow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
        narrow.connect(("127.0.0.1", server.port))
        with server.stream(sock=narrow, max_queue=1, close_timeout=0) as stalled:
            with server.stream() as quick:
                ends = [
                    p["window"]["last_frame"] for p in islice(messages(quick, "prediction"), 500)
                ]
            assert ends == list(range(ends[0], ends[0] + 500))
            missed, received = 0, []
            while not received or received[-1] < ends[-1]:
                message = json.loads(stalled.recv(10))
                missed += message.get("missed", 0)
                received += [message["window"]["last_frame"]] if "window" in message else []
    assert missed > 0
    assert missed + len(received) == received[-1] - received[0] + 1
