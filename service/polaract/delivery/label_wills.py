"""Having the broker clear each label's topic when the service dies.

A subscriber isn't told when a message expires, and a connection has only one last will. So each
label has an idle connection of its own, whose will clears it.
"""

import logging
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import islice

from paho.mqtt.client import Client

log = logging.getLogger(__name__)

MOST_WILLS = 256  # Each takes a file descriptor, and paho can't use one past 1023.
_POLL_S, _RETRY_S = 0.5, 5.0


class LabelWills:
    """One thread keeps them all alive.

    `connect` returns a client whose will clears that label. `on_armed` is called when the broker
    has accepted one, since the will of the connection before it may have cleared a true label.
    """

    def __init__(self, connect: Callable[[str], Client], on_armed: Callable[[str], None]) -> None:
        self._connect, self._on_armed = connect, on_armed
        self._names: list[str] = []
        self._clients: dict[str, Client] = {}
        self._retry_s, self._warned = 0.0, False
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._work, name="label wills", daemon=True)
        self._thread.start()

    def cover(self, names: Collection[str]) -> None:
        if len(names) > MOST_WILLS:
            self._warn(f"only {MOST_WILLS} labels can have a will")
        self._names = list(islice(names, MOST_WILLS))

    def close(self) -> None:
        self._closing.set()
        self._thread.join(1)

    def _work(self) -> None:
        while not self._closing.wait(_POLL_S):
            for name in self._clients.keys() - self._names:
                self._clients.pop(name).disconnect()
            for name in self._names:
                if name in self._clients:
                    self._keep_alive(name)
                elif time.monotonic() > self._retry_s and not self._closing.is_set():
                    self._retry_s = time.monotonic() + _RETRY_S
                    with suppress(OSError):  # The main connection reports a broker that is away.
                        self._clients[name], self._retry_s = self._connect(name), 0
        for client in self._clients.values():
            client.disconnect()

    def _keep_alive(self, name: str) -> None:
        client = self._clients[name]
        was_connected = client.is_connected()
        if client.loop_read() or client.loop_misc() or client.loop_write():
            if not was_connected:
                self._warn("the broker refuses the connections that hold their wills")
            del self._clients[name]
            self._retry_s = time.monotonic() + (0 if was_connected else _RETRY_S)
        elif client.is_connected() and not was_connected:
            self._on_armed(name)

    def _warn(self, cause: str) -> None:
        if not self._warned:
            log.warning("MQTT labels may outlast the service: %s", cause)
        self._warned = True
