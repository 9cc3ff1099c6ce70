"""Serving the application with uvicorn, until Ctrl-C or SIGTERM."""

import logging
import signal
import socket

import cv2
import uvicorn

from polaract.api.app import create_app
from polaract.errors import SettingError
from polaract.live.service import Service

log = logging.getLogger(__name__)

# What a stalled client can have waiting in the kernel, where it would go stale unseen.
_SEND_BUFFER_BYTES = 128 * 1024


def serve(service: Service) -> None:
    cv2.setNumThreads(1)
    app, host, port = create_app(service), service.config.host, service.config.port
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise SettingError(f"can't listen on host {host}, port {port}: {error.strerror}") from error
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    shown = f"[{host}]" if ":" in host else host
    print(f"polaract is at http://{shown}:{listener.getsockname()[1]}", flush=True)
    for name, model in service.models.items():
        log.info("Model %s runs on the %s. %s", name, model.device.upper(), model.card.description)
    # Below warnings uvicorn logs each URL, in which a careless client may have put the token.
    config = uvicorn.Config(
        app,
        log_config=None,
        log_level="warning",
        access_log=False,
        ws_max_size=4096,
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=2,
    )
    server = uvicorn.Server(config)
    # uvicorn raises the signal again once it has shut down, which would skip Python's own clean-up.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)
    with listener:
        server.run([listener])
