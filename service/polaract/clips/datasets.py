"""HDF5 and MATLAB files as named arrays.

Their libraries can crash, hang or fill the memory on a damaged file, which would take the service
with them. So they run in a child process, `datasets_child.py`, whose memory and time are limited.
"""

import json
import math
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from polaract.clips.arrays import Array
from polaract.errors import OUR_FAULT, ClipError, InternalError, LimitError

MAX_MEMORY_BYTES = 2_000_000_000
MAX_STEP_S = 30


@contextmanager
def dataset_reader() -> Iterator["DatasetReader"]:
    child = Path(__file__).with_name("datasets_child.py")
    command = [sys.executable, "-P", str(child), str(MAX_MEMORY_BYTES), str(MAX_STEP_S)]
    pipe, environment = subprocess.PIPE, os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    with (
        suppress(BrokenPipeError),
        subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment
        ) as process,
    ):
        assert process.stdin
        assert process.stdout
        try:
            yield DatasetReader(process.stdin, process.stdout)
        finally:
            process.kill()


class DatasetReader:
    def __init__(self, requests: IO[bytes], answers: IO[bytes]) -> None:
        self._requests, self._answers = requests, answers

    def arrays(self, file: IO[bytes], kind: str, most: int) -> dict[str, Array]:
        """The arrays of a file on disk, which can be read until the next call."""
        found = self._ask("open", f"/proc/{os.getpid()}/fd/{file.fileno()}", kind, most)
        return {
            name: Array(
                tuple(shape),
                np.dtype(dtype),
                partial(self._read, name),
                tuple(chunks),
                kind != "hdf5",
            )
            for name, (shape, dtype, chunks) in found.items()
        }

    def _read(self, name: str, axis: int, start: int, stop: int) -> NDArray[Any]:
        shape, dtype = self._ask("read", name, axis, start, stop)
        content = self._answers.read(math.prod(shape) * np.dtype(dtype).itemsize)
        return np.frombuffer(content, dtype).reshape(shape)

    def _ask(self, *request: object) -> Any:
        self._requests.write(json.dumps(request).encode() + b"\n")
        self._requests.flush()
        if not (line := self._answers.readline()):
            raise ClipError(f"it is damaged, or a part of it takes over {MAX_STEP_S} s to read")
        outcome, answer = json.loads(line)
        if outcome == "internal":
            raise InternalError(f"{OUR_FAULT} ({answer})")
        if outcome != "done":
            raise (LimitError if outcome == "limit" else ClipError)(answer)
        return answer
