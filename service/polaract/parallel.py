"""Working on all cores, in threads or in processes."""

import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from polaract.errors import ClipError
from polaract.heap import keep_freed_memory

C = TypeVar("C")
T = TypeVar("T")

_ENVIRONMENT = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "PYTHONSAFEPATH"], "1")


def usable_cores(quota_file: Path = Path("/sys/fs/cgroup/cpu.max")) -> int:
    """Libraries count the machine's cores, and miss a container's quota."""
    cores = len(os.sched_getaffinity(0))
    quota, period = quota_file.read_text().split() if quota_file.exists() else ("max", "")
    return cores if quota == "max" else min(cores, math.ceil(int(quota) / int(period)))


def threads() -> ThreadPoolExecutor:
    """For work on large arrays. There are at most four, since each holds several."""
    return ThreadPoolExecutor(min(usable_cores(), 4))


def for_each(clips: Iterable[C], work: Callable[[C], T], title: str) -> dict[C, T]:
    """Works on all cores. It goes on after a bad file, so that one error can name them all."""
    from polaract.progress import track

    done, faults = {}, []
    pool = ThreadPoolExecutor(usable_cores())
    try:
        futures = {clip: pool.submit(work, clip) for clip in dict.fromkeys(clips)}
        for clip, future in track(futures.items(), title):
            try:
                done[clip] = future.result()
            except ClipError as error:
                faults.append(str(error))
    finally:
        pool.shutdown(cancel_futures=True)
    if faults:
        raise ClipError(
            "\n".join([f"{len(faults)} of {len(futures)} clips can't be used:", *faults])
        )
    return done


@contextmanager
def processes(count: int, setup: Callable[..., Any] = int, *arguments: Any) -> Iterator[Executor]:
    """A pool that starts at its first job, and is killed on leaving. Each process calls `setup`.

    Unlike those of `multiprocessing`, its processes don't import the caller's script.
    """
    from joblib.externals.loky import ProcessPoolExecutor

    starting = os.getpid(), setup, *arguments
    pool = ProcessPoolExecutor(count, initializer=_start, initargs=starting, env=_ENVIRONMENT)
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)


def _start(parent: int, setup: Callable[..., Any], *arguments: Any) -> None:
    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    for number in (signal.SIGINT, signal.SIGHUP):  # Ctrl-C and a hang-up are the parent's.
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
    keep_freed_memory()
    setup(*arguments)
