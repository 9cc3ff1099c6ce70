"""The process that reads HDF5 and MATLAB files for `datasets.py`.

It answers each line of JSON with another, followed by the values where some were asked for.
It imports nothing of polaract, so that it starts quickly.
"""

import json
import resource
import signal
import sys
import traceback
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

_OUTSIDE = "{} lies in another file, which is never opened; save the frames in this one"


class Refusal(Exception):
    """Its arguments are the outcome, `limit` or `fault`, and the message."""


def hdf5_arrays(path: str) -> Iterator[tuple[str, Any]]:
    """The data sets, and the attributes that are single numbers. Links are never followed."""
    import h5py

    file = h5py.File(Path(path).open("rb"))  # noqa: SIM115  # The data sets keep it open.
    links: dict[str, Any] = {}
    file.visititems_links(links.__setitem__)
    for name, link in {"/": h5py.HardLink(), **links}.items():
        if isinstance(link, h5py.ExternalLink):
            raise Refusal("fault", _OUTSIDE.format(name))
        if isinstance(link, h5py.SoftLink) or name.startswith("#"):  # MATLAB's own tables.
            continue
        if isinstance(item := file[name], h5py.Dataset):
            if item.is_virtual or item.external:
                raise Refusal("fault", _OUTSIDE.format(name))
            if item.shape is not None:
                yield name, item
        for key in item.attrs:
            attribute = item.attrs.get_id(key)
            if attribute.shape in ((), (1,)) and attribute.dtype.kind in "uif":
                yield f"{name}/{key}".lstrip("/"), np.asarray(item.attrs[key])


def matlab_arrays(path: str) -> Iterator[tuple[str, Any]]:
    """The format before 7.3 can only be read whole. Structs and cells count as folders."""
    from scipy.io import loadmat

    def within(name: str, value: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(value, np.ndarray) and value.dtype == object:
            value = list(value.ravel(order="F"))
        if isinstance(value, dict | list):
            for key, part in value.items() if isinstance(value, dict) else enumerate(value):
                yield from within(f"{name}/{key}", part)
        elif isinstance(value, np.ndarray | int | float):
            yield name.lstrip("/"), np.asarray(value)

    with Path(path).open("rb") as file:
        return within("", loadmat(file, simplify_cells=True))


class Reader:
    def __init__(self) -> None:
        self._arrays: dict[str, Any] = {}
        self._order = 1

    def open(self, path: str, kind: str, most: int) -> tuple[Any, bytes]:
        self._arrays.clear()
        found = matlab_arrays(path) if kind == "mat" else hdf5_arrays(path)
        self._arrays = dict(islice(((n, a) for n, a in found if a.dtype.kind in "buifc"), most))
        self._order = -1 if kind == "mat73" else 1  # MATLAB stores the axes in reverse.
        return {name: self._described(array) for name, array in self._arrays.items()}, b""

    def _described(self, array: Any) -> tuple[Any, ...]:
        chunks = getattr(array, "chunks", None) or (1, *array.shape[1:])
        return array.shape[:: self._order], array.dtype.str, chunks[:: self._order]

    def read(self, name: str, axis: int, start: int, stop: int) -> tuple[Any, bytes]:
        array = self._arrays[name]
        index = [slice(start, stop) if a == axis else slice(None) for a in range(array.ndim)]
        values = np.asarray(array[tuple(index[:: self._order])])
        values = values.T if self._order < 0 else values
        return (values.shape, values.dtype.str), values.tobytes()


def _is_damage(error: Exception) -> bool:
    """As in `faults.py`: the libraries raise any type, but a wrong call fails in our frame."""
    frames = traceback.walk_tb(error.__traceback__)
    modules = (frame.f_globals.get("__name__", "") for frame, _ in frames)
    in_parser = any(name.startswith(("h5py", "scipy.io")) for name in modules)
    return in_parser and not isinstance(error, ImportError)


def serve(memory_bytes: int, step_s: int) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, memory_bytes))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    reader = Reader()
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        outcome, values = "done", b""
        signal.setitimer(signal.ITIMER_PROF, step_s)  # It ends the process, even within C code.
        try:
            answer, values = getattr(reader, method)(*arguments)
        except Refusal as refusal:
            outcome, answer = refusal.args
        except MemoryError:
            outcome = "limit"
            answer = (
                f"reading it takes more memory than the limit of {memory_bytes} bytes; "
                "from MATLAB, save it with -v7.3"
            )
        except Exception as error:
            outcome, answer = "fault", f"it is damaged or truncated ({error})"
            if not _is_damage(error):
                outcome, answer = "internal", f"{type(error).__name__}: {error}"
        sys.stdout.buffer.writelines([json.dumps([outcome, answer]).encode(), b"\n", values])
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve(*map(int, sys.argv[1:]))
