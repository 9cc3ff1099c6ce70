"""A private network for the tests, because GigE discovery broadcasts on every interface."""

import ctypes
import fcntl
import os
import socket
import struct
import sys
from pathlib import Path

CLONE_NEWUSER, CLONE_NEWNET = 0x10000000, 0x40000000
SIOCGIFFLAGS, SIOCSIFFLAGS, SIOCSIFADDR = 0x8913, 0x8914, 0x8916
IFF_UP = 1


def enter() -> bool:
    """Move this process, which must have one thread, to where only loopback exists."""
    if sys.platform != "linux" or len(list(Path("/proc/self/task").iterdir())) > 1:
        return False
    # Some systems allow the first step and refuse a later one. There is no way back, so rehearse.
    if (child := os.fork()) == 0:
        try:
            _unshare()
            os._exit(0)
        finally:
            os._exit(1)
    if os.waitpid(child, 0)[1] != 0:
        return False
    _unshare()
    return True


def isolated() -> bool:
    """Whether loopback is the only interface that is up."""
    if sys.platform != "linux":
        return False
    return [name for _, name in socket.if_nameindex() if _flags(name) & IFF_UP] == ["lo"]


def add_address(address: str) -> None:
    """List a further address, such as 127.0.0.2, on loopback."""
    packed = socket.inet_aton(address)
    _ioctl(SIOCSIFADDR, f"lo:{packed.hex()}", struct.pack("H2x4s", socket.AF_INET, packed))


def _unshare() -> None:
    uid, gid = os.getuid(), os.getgid()
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "unshare failed")
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
    Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")
    _ioctl(SIOCSIFFLAGS, "lo", struct.pack("H", _flags("lo") | IFF_UP))


def _flags(interface: str) -> int:
    return int.from_bytes(_ioctl(SIOCGIFFLAGS, interface)[:2], sys.byteorder)


def _ioctl(request: int, interface: str, argument: bytes = b"") -> bytes:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as handle:
        ifreq = struct.pack("16s24s", interface.encode(), argument)
        return fcntl.ioctl(handle, request, ifreq)[16:]
