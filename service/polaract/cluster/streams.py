"""Zones' streams in Ray actors. Only reduced frames and predictions travel.

An actor costs as much as a light model does, even when idle, so several zones share one.
"""

import math
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import cv2
import ray

from polaract.cluster.connection import Endpoint, StreamClient, StreamServer
from polaract.cluster.transfer import PackedFiles, packed_model, unpacked_model
from polaract.config import ClusterConfig, Config
from polaract.errors import ClusterError
from polaract.polarization.reduce import Reduced
from polaract.recognizers.bundle import Card, Precision
from polaract.recognizers.recognizer import Recognizer
from polaract.schemas import Prediction
from polaract.session import Device

_RETRY_S = 10.0
_PATIENCE_S = {True: 8.0, False: 60.0}  # For a model that streams, and one that doesn't.


class ModelActor:
    """The actor. Ray never restarts it, so its state is whole or gone."""

    def load(
        self, files: PackedFiles, device: Device, precision: Precision
    ) -> tuple[Endpoint, str, str]:
        """Returns where it takes streams, its node's id, and the precision in which it runs."""
        cv2.setNumThreads(1)
        model = unpacked_model(files, device, precision)
        host = ray.util.get_node_ip_address()  # type: ignore[no-untyped-call]
        server = StreamServer(model, host)
        return server.endpoint, ray.get_runtime_context().get_node_id(), model.precision


_MODEL_ACTORS: Any = ray.remote(ModelActor)


class ActorHandle:
    """A few zones' actor, which outlasts gaps in their frames and is replaced when it fails."""

    def __init__(self, model: "RemoteRecognizer") -> None:
        self._model, self._cluster = model, model.cluster
        self._patience_s = _PATIENCE_S[model.card.streams]
        self._actor: Any = None
        self._cause = "its model is starting on a node; if that lasts, no node has room"
        self._retry_at_s = 0.0
        self._elsewhere: dict[str, str] = {}
        self._lock = threading.Lock()

    def connect(self) -> tuple[Any, StreamClient]:
        """Returns the actor and a new stream in it. If it isn't ready, the error says why."""
        with self._lock:
            if self._actor is None and time.monotonic() >= self._retry_at_s:
                self._start()
            if self._actor is None or not ray.wait([self._loaded], timeout=0)[0]:
                raise ClusterError(self._cause)
            actor, loaded = self._actor, self._loaded
        with self.replacing_on_failure(actor):
            endpoint, node, self._model.precision = ray.get(loaded, timeout=self._patience_s)
            self._elsewhere = {"ray.io/node-id": f"!{node}"}
            return actor, StreamClient(endpoint, self._patience_s)

    @contextmanager
    def replacing_on_failure(self, actor: Any) -> Iterator[None]:
        wait_s = 0.0
        try:
            yield
            return
        except (ClusterError, ray.exceptions.RayTaskError) as error:
            fault = getattr(error, "cause", error)
            cause, wait_s = f"the model failed on its node: {fault}", _RETRY_S
        except TimeoutError:
            cause = f"its node was silent for {self._patience_s:g} s, so its model moves"
        except (OSError, ray.exceptions.RayError):
            cause = "its node was lost or can't be reached, so its model moves to one with room"
        with self._lock:
            if actor is self._actor:  # Else another of its zones has noticed first.
                ray.kill(actor)
                self._actor, self._cause, self._retry_at_s = None, cause, time.monotonic() + wait_s
        raise ClusterError(self._cause)

    def _start(self) -> None:
        model = self._model
        self._actor = _MODEL_ACTORS.options(
            num_cpus=self._cluster.cpus * model.zones_an_actor,
            num_gpus=self._cluster.gpus * model.zones_an_actor,
            scheduling_strategy="SPREAD",
            # Ray goes on choosing a dead node for as long as a minute.
            label_selector=self._elsewhere,
            fallback_strategy=[{"label_selector": {}}],
        ).remote()
        self._loaded = self._actor.load.remote(model.files, model.device, model.asked_precision)


class RemoteStream:
    """Holds a frame until it knows whether a prediction follows, so that one message does both."""

    def __init__(self, handle: ActorHandle) -> None:
        self._handle, self._repeats = handle, 0
        self._actor, self._client = handle.connect()
        self._held: Reduced | None = None

    def update(self, frame: Reduced) -> None:
        if frame is not self._held:  # Padding repeats one frame, which then travels once.
            self._send(predict=False)
        self._held, self._repeats = frame, self._repeats + 1

    def predict(self) -> Prediction:
        prediction: Prediction = self._send(predict=True)
        return prediction

    def _send(self, predict: bool) -> Any:
        if self._held is None:
            return None
        frame, repeats, self._held, self._repeats = self._held, self._repeats, None, 0
        with self._handle.replacing_on_failure(self._actor):
            return self._client.feed(frame, repeats, predict)


class RemoteRecognizer:
    """Each zone's thread is given an actor. An actor ends with the last of its zones' threads."""

    def __init__(
        self, local: Recognizer, bundle: Path, cluster: ClusterConfig, config: Config
    ) -> None:
        self.card, self.stride = local.card, local.stride
        self.needs_whole_window, self.in_python = local.needs_whole_window, False
        self.device: Device = "cuda" if cluster.gpus else "cpu"
        self.asked_precision = config.precision
        self.precision = local.precision  # Until a node says.
        # Each actor gets its own copy. A shared one might be asked of a node that has died.
        self.files, self.cluster = packed_model(bundle), cluster
        self.zones_an_actor = zones_an_actor(local.card, cluster, _zones_with(bundle.name, config))
        self._handles = WeakKeyDictionary[_Zone, ActorHandle]()
        self._thread, self._lock = threading.local(), threading.Lock()

    def stream(self) -> RemoteStream:
        with self._lock:
            if not hasattr(self._thread, "zone"):
                zones = Counter(self._handles.values())
                roomy = (handle for handle, count in zones.items() if count < self.zones_an_actor)
                self._thread.zone = _Zone()
                self._handles[self._thread.zone] = next(roomy, None) or ActorHandle(self)
        return RemoteStream(self._handles[self._thread.zone])


class _Zone:
    """It lives exactly as long as its thread runs, which a Thread object outlasts."""


def zones_an_actor(card: Card, cluster: ClusterConfig, zones: int) -> int:
    """How many of a model's `zones` share an actor: evenly, and within one core or GPU."""
    if not card.streams or card.kind == "actar" or card.mask == "person":
        return 1  # These are slow, and gain from being spread over the nodes.
    most = max(int(1 / max(cluster.cpus, cluster.gpus)), 1)
    return math.ceil(zones / math.ceil(zones / most)) if zones else 1


def _zones_with(model: str, config: Config) -> int:
    count = 0
    for camera in config.cameras.values():
        names = [zone.model or camera.model for zone in camera.zones.values()] or [camera.model]
        count += names.count(model)
    return count
