"""A zone's connection to its actor, and how zones share actors. Neither needs a cluster."""

from dataclasses import replace

import numpy as np
import pytest

from polaract.cluster.connection import StreamClient, StreamServer
from polaract.cluster.streams import zones_an_actor
from polaract.config import ClusterConfig
from polaract.errors import ClusterError
from tests.pipeline.toy import Counting

DARK = np.full((4, 8, 8), 100, np.uint16)
WALK = DARK * np.array([1, 2, 1, 1], np.uint16)[:, None, None]


@pytest.fixture
def server():
    with StreamServer(Counting(frames=4), "127.0.0.1") as server:
        yield server
        server.shutdown()


def test_each_connection_is_a_stream_of_its_own(server):
    a, b = StreamClient(server.endpoint, 30), StreamClient(server.endpoint, 30)
    assert a.feed(DARK, repeats=3, predict=False) is None
    assert b.feed(WALK, repeats=1, predict=True).scores["walk"] == 1
    assert a.feed(WALK, repeats=1, predict=True).scores["walk"] == 0.25


def test_a_wrong_key_gets_no_answer(server):
    with pytest.raises(ConnectionError):
        StreamClient(replace(server.endpoint, key=bytes(32)), 30).feed(DARK, 1, True)


def test_a_models_error_reaches_the_zone(server, monkeypatch):
    monkeypatch.setattr("tests.pipeline.toy._Stream.update", lambda *_: 1 / 0)
    with pytest.raises(ClusterError, match="division by zero"):
        StreamClient(server.endpoint, 30).feed(DARK, 1, True)


@pytest.mark.parametrize(
    ("card", "shares", "zones", "expected"),
    [
        ({}, {}, 0, 1),
        ({}, {}, 8, 8),
        ({}, {}, 12, 6),
        ({}, {"cpus": 1}, 8, 1),
        ({}, {"gpus": 0.25}, 8, 4),
        ({"kind": "actar"}, {}, 8, 1),
        ({"streams": False}, {}, 8, 1),
    ],
)
def test_light_models_share_an_actor_within_one_core(card, shares, zones, expected):
    cluster = ClusterConfig(address="head:6379", **shares)
    assert zones_an_actor(Counting(**card).card, cluster, zones) == expected
