"""Joining a cluster."""

import logging
import os
import socket

import ray

from polaract.errors import ClusterError


def join(address: str) -> dict[str, float]:
    """Gives its resources, such as CPU and GPU. Since 2.61, Ray asks for a token by default."""
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 65536) or "/" in host:
        raise ClusterError(f"a cluster's address is its head's HOST:PORT, and not {address}")
    try:  # Ray would try for long.
        socket.create_connection((host.strip("[]"), int(port)), 5).close()
    except OSError as error:
        raise ClusterError(f"no Ray head answers at {address}: {error}") from error
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except ray.exceptions.AuthenticationError as error:
        raise ClusterError(
            f"the cluster at {address} didn't take this machine's token; copy the output of "
            "`ray get-auth-token` on its head into ~/.ray/auth_token"
        ) from error
    except (OSError, RuntimeError, ValueError) as error:
        raise ClusterError(
            f"this machine must be a node first: `ray start --address {address} --num-cpus 0 "
            f"--disable-usage-stats`. Ray says: {error}"
        ) from error
    return dict(ray.cluster_resources())
