"""The WebSocket. Each client has a short queue of its own, and a slow one loses only from that."""

import asyncio
from collections import Counter, deque
from collections.abc import Collection
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, WebSocket, WebSocketDisconnect

from polaract.api.problems import problem
from polaract.live.messages import Message
from polaract.live.service import Service
from polaract.metrics import Metrics

QUEUE_LENGTH = 256


class Outbox:
    def __init__(self, cameras: Collection[str]) -> None:
        self.cameras = cameras
        self.queue: deque[tuple[str, str]] = deque()
        self.missed: Counter[str] = Counter()
        self.filled = asyncio.Event()

    def put(self, camera: str, text: str) -> bool:
        """Whether the oldest message had to go."""
        if full := len(self.queue) >= QUEUE_LENGTH:
            self.missed[self.queue.popleft()[0]] += 1
        self.queue.append((camera, text))
        self.filled.set()
        return full


class Hub:
    def __init__(self, service: Service, metrics: Metrics) -> None:
        self._service, self._metrics = service, metrics
        self._outboxes: set[Outbox] = set()
        self.router = APIRouter()
        self.router.add_api_websocket_route("/v1/stream", self._stream)
        service.listeners.append(self._publish)
        metrics.clients.set_function(lambda: len(self._outboxes))

    def _publish(self, message: Message) -> None:
        if self._outboxes:
            text = message.model_dump_json(exclude_none=message.type == "prediction")
            self._loop.call_soon_threadsafe(self._deliver, message.camera, text)

    def _deliver(self, camera: str, text: str) -> None:
        for outbox in self._outboxes:
            if camera in outbox.cameras and outbox.put(camera, text):
                self._metrics.missed.inc()

    async def _stream(self, socket: WebSocket, camera: Annotated[list[str], Query()] = []) -> None:  # noqa: B006
        cameras, limit = self._service.cameras, self._service.config.limits.clients
        wanted = list(dict.fromkeys(filter(None, camera)) or cameras)
        if unknown := [name for name in wanted if name not in cameras]:
            await socket.send_denial_response(problem(404, f"there is no camera {unknown[0]}"))
            return
        if len(self._outboxes) >= limit:
            await socket.send_denial_response(problem(429, f"the limit is {limit} clients"))
            return
        self._loop, outbox = asyncio.get_running_loop(), Outbox(wanted)
        for name in wanted:
            outbox.put(name, cameras[name].status().model_dump_json())
        self._outboxes.add(outbox)
        try:
            await socket.accept()
            async with asyncio.TaskGroup() as tasks:
                sending = tasks.create_task(self._send(socket, outbox))
                while (await socket.receive())["type"] != "websocket.disconnect":
                    pass
                sending.cancel()
        finally:
            self._outboxes.discard(outbox)

    async def _send(self, socket: WebSocket, outbox: Outbox) -> None:
        with suppress(WebSocketDisconnect, RuntimeError):
            while await outbox.filled.wait():
                outbox.filled.clear()
                while outbox.queue:
                    _, text = outbox.queue.popleft()
                    # The status also makes up for any change of state among the missed messages.
                    missed, outbox.missed = outbox.missed, Counter()
                    for name, count in missed.items():
                        status = self._service.cameras[name].status()
                        notice = status.model_copy(update={"missed": count})
                        await socket.send_text(notice.model_dump_json())
                    await socket.send_text(text)
