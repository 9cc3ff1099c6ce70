"""A WebSocket that is read and written by its caller's thread alone.

websockets' own blocking client reads in one thread while it writes in another. A TLS socket doesn't
allow that, and now and then the handshake hangs for good.
"""

import socket
import ssl
from collections.abc import Generator, Mapping
from contextlib import suppress

from websockets.client import ClientProtocol
from websockets.frames import DATA_OPCODES, Frame
from websockets.protocol import State
from websockets.uri import parse_uri

from polaract.client.connection import CONNECT_TIMEOUT_S

SILENCE_S = 20.0  # After so long the service is pinged, and after as long again given up.


def received(url: str, headers: Mapping[str, str], trust: ssl.SSLContext) -> Generator[bytes]:
    """Yields each message until the connection ends, and then raises."""
    protocol = ClientProtocol(uri := parse_uri(url))
    (request := protocol.connect()).headers.update(headers)
    protocol.send_request(request)
    plain = socket.create_connection((uri.host, uri.port), CONNECT_TIMEOUT_S)
    with trust.wrap_socket(plain, server_hostname=uri.host) if uri.secure else plain as link:
        link.settimeout(SILENCE_S)
        message = b""
        while protocol.state in (State.CONNECTING, State.OPEN):
            if data := _exchange(link, protocol):
                protocol.receive_data(data)
            else:
                protocol.receive_eof()
            if protocol.handshake_exc:
                raise protocol.handshake_exc
            for frame in protocol.events_received():
                if isinstance(frame, Frame) and frame.opcode in DATA_OPCODES:
                    message += frame.data
                    if frame.fin:
                        yield message
                        message = b""
    raise ConnectionError("the service has closed the connection")


def _exchange(link: socket.socket, protocol: ClientProtocol) -> bytes:
    """Sends what is due, such as the answer to a ping, and returns the next bytes that come."""
    link.sendall(b"".join(protocol.data_to_send()))
    with suppress(TimeoutError):
        return link.recv(65536)
    if protocol.state is not State.OPEN:
        raise TimeoutError("the service doesn't answer")
    protocol.send_ping(b"")
    link.sendall(b"".join(protocol.data_to_send()))
    return link.recv(65536)
