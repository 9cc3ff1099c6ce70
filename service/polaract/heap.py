"""Telling glibc's allocator when to keep freed memory, and when to give it back."""

import ctypes

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -3, -4, -8
_libc = ctypes.CDLL(None)


def keep_freed_memory() -> None:
    """Keeps each frame's buffers for the next, or the kernel would map them anew page by page."""
    for option in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
        _libc.mallopt(option, 32 * 2**20)


def keep_all_freed_memory() -> None:
    """Keeps freed blocks of any size, or a fifth of learning's time would go on page faults."""
    share_one_heap()
    _libc.mallopt(_M_MMAP_MAX, 0)
    _libc.mallopt(_M_TRIM_THRESHOLD, 2**30)


def share_one_heap() -> None:
    """Makes later threads use the main heap. A heap of their own would keep up to 64 MB freed."""
    _libc.mallopt(_M_ARENA_MAX, 1)


def give_back_freed_memory() -> None:
    _libc.malloc_trim(0)
