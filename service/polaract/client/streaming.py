"""The WebSocket, plain and async. After a lost connection it misses no event and repeats none."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Generator, Iterator, Sequence
from contextlib import closing, contextmanager

from pydantic import TypeAdapter
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus, WebSocketException

from polaract.client.blocking_socket import received
from polaract.client.connection import Connection, ServiceError
from polaract.schemas import EventMessage, EventPage, Message, PastEvent

log = logging.getLogger(__name__)

_MESSAGE = TypeAdapter[Message](Message)
_LONGEST_WAIT_S = 10.0


class Subscription:
    """A client's place in the service's numbered log of event messages.

    The service resumes from an event's start. Other events may have been open then, so what comes
    again is told by its sequence number, which all events share.
    """

    def __init__(
        self, connection: Connection, cameras: Sequence[str], after: int | EventMessage | None
    ) -> None:
        self._connection, self._cameras = connection, list(cameras)
        self._key: str | None = None  # Of the event to resume from, to know another data folder.
        self._sequence, self._wait_s = 0, 0.0
        if isinstance(after, EventMessage):
            self._key, self._sequence = after.key, after.sequence
        self._after = after.id if isinstance(after, EventMessage) else after

    def messages(self) -> Generator[Message]:
        connection = self._connection
        while True:
            with (
                self._surviving_loss(),
                closing(received(self._address(), connection.headers, connection.trust)) as texts,
            ):
                yield from filter(None, map(self._if_new, texts))
            time.sleep(self._next_wait_s())

    async def messages_async(self) -> AsyncGenerator[Message]:
        while True:
            with self._surviving_loss():
                address, headers = await asyncio.to_thread(self._address), self._connection.headers
                async with connect(
                    address, additional_headers=headers, proxy=None, close_timeout=0.1
                ) as socket:
                    async for text in socket:
                        if message := self._if_new(text):
                            yield message
            await asyncio.sleep(self._next_wait_s())

    def _address(self) -> str:
        """Asks the service where to resume, and returns the WebSocket's URL for that."""
        from_now = self._after is None
        if self._after is None:
            # The place matters only if the connection is lost before any event comes. The newest
            # event needn't have the newest message, since an earlier one may have outlasted it.
            events = self._events(limit=200)
            self._sequence = max((event.sequence for event in events), default=0)
        else:
            events = self._events(limit=1, before=self._after + 1)
            if self._key and self._key not in (event.key for event in events):
                events, self._sequence = [], 0  # The service has another data folder now.
        self._after, self._key = (events[0].id, events[0].key) if events else (0, None)
        query = {"camera": self._cameras, "after": None if from_now else self._after}
        return "ws" + self._connection.address("stream", query=query).removeprefix("http")

    def _events(self, **query: int) -> list[PastEvent]:
        return EventPage.model_validate(self._connection.call("GET", "events", query=query)).events

    def _if_new(self, text: str | bytes) -> Message | None:
        message, self._wait_s = _MESSAGE.validate_json(text), 0
        if isinstance(message, EventMessage):
            if message.sequence <= self._sequence:
                return None
            self._sequence = message.sequence
            if message.id > (self._after or 0):
                self._after, self._key = message.id, message.key
        return message

    @contextmanager
    def _surviving_loss(self) -> Iterator[None]:
        """Lets through only the refusals that another try can't mend, such as of a wrong token."""
        try:
            yield
        except (OSError, WebSocketException, ServiceError) as error:
            cause: Exception = error
            if isinstance(error, InvalidStatus):
                cause = ServiceError(error.response.status_code, error.response.body or b"")
            if isinstance(cause, ServiceError) and cause.status < 500 and cause.status != 429:
                raise cause from None
            log.warning("The stream is lost, and is tried again: %s", cause)

    def _next_wait_s(self) -> float:
        self._wait_s = min(2 * self._wait_s + 0.25, _LONGEST_WAIT_S)
        return self._wait_s
