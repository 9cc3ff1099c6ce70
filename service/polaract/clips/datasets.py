"""HDF5 and MATLAB files as named arrays.

Their libraries can crash, hang or fill the memory on a damaged file, which would take the service
with them. So they run in a child process, `datasets_child.py`, whose memory and time are limited.
"""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import IO, Any

import numpy as np

from polaract.clips.arrays import Array
from polaract.clips.datasets_child import DatasetFile, limited
from polaract.errors import ClipError
from polaract.parallel import processes

MAX_MEMORY_BYTES = 2_000_000_000
MAX_STEP_S = 30


@contextmanager
def dataset_reader() -> Iterator["DatasetReader"]:
    with processes(1) as pool:
        yield DatasetReader(pool)


class DatasetReader:
    def __init__(self, pool: Executor) -> None:
        self._pool, self._numbers = pool, count()

    def arrays(self, file: IO[bytes], kind: str, most: int) -> dict[str, Array]:
        """The arrays of a file on disk, which can be read while it is open."""
        own = DatasetFile(
            f"/proc/{os.getpid()}/fd/{file.fileno()}", kind, most, next(self._numbers)
        )
        return {
            name: Array(
                shape, np.dtype(dtype), partial(self._ask, own.read, name), chunks, kind != "hdf5"
            )
            for name, (shape, dtype, chunks) in self._ask(own.shapes).items()
        }

    def _ask(self, work: Callable[..., Any], *arguments: object) -> Any:
        request = MAX_MEMORY_BYTES, MAX_STEP_S, partial(work, *arguments)
        try:
            return self._pool.submit(limited, *request).result()
        except BrokenExecutor:
            message = f"it is damaged, or a part of it takes over {MAX_STEP_S} s to read"
            raise ClipError(message) from None
