"""Describing runs of frames on all cores.

A frame takes hundreds of short calls of numpy and OpenCV, so threads would mostly wait for the GIL.
Each thread therefore hands its runs to a process, which is this module. Unlike those of
`multiprocessing`, it doesn't import the caller's script.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Self, TypeAlias

import cv2

from polaract.errors import PolaractError
from polaract.polarization.reduce import Reduced
from polaract.recognizers.taught.descriptors import Describer, Places

Run: TypeAlias = tuple[Sequence[Reduced], Sequence[Reduced], bool]
"""The frames just before, the frames to describe, and whether to read their polarization."""


class Describers:
    """Processes start at their first run. With a `count` of 1, this process does the work."""

    def __init__(self, count: int) -> None:
        self.count, self._threads = count, ThreadPoolExecutor(count)
        self._processes: dict[int, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown(cancel_futures=True)
        for process in self._processes.values():
            with suppress(BrokenPipeError), process:
                process.kill()

    def submit(self, run: Run) -> Future[list[Places]]:
        return self._threads.submit(self._elsewhere if self.count > 1 else _described, run)

    def _elsewhere(self, run: Run) -> list[Places]:
        if (thread := threading.get_ident()) not in self._processes:
            self._processes[thread] = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ
                | {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)},
                process_group=0,  # Ctrl-C is for this process. The other ends with its input.
            )
        process = self._processes[thread]
        assert process.stdin and process.stdout
        try:
            pickle.dump(run, process.stdin)
            process.stdin.flush()
            return list(pickle.load(process.stdout))
        except (BrokenPipeError, EOFError, pickle.UnpicklingError) as error:
            raise PolaractError(
                "a process that describes frames ended unexpectedly, perhaps for lack of memory"
            ) from error


def _described(run: Run) -> list[Places]:
    before, frames, polarized = run
    describer = Describer(polarized)
    return [describer.update(frame) for frame in (*before, *frames)][len(before) :]


if __name__ == "__main__":
    cv2.setNumThreads(1)
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        while True:
            pickle.dump(_described(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.buffer.flush()
