"""TIFF stacks, a frame at a time."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import IO

import numpy as np
import tifffile

from polaract.clips.arrays import Stack
from polaract.clips.frame import Stored
from polaract.clips.limits import MAX_BYTES_AT_ONCE, Limits
from polaract.errors import ClipError, LimitError
from polaract.polarization.layouts import Layout


def read_tiff(
    file: IO[bytes], size_bytes: int, layout: Layout | None, limits: Limits
) -> Iterator[Stored]:
    with tifffile.TiffFile(file, name="clip.tif", _multifile=False) as tiff:
        pages = _tiff_pages(tiff, size_bytes, limits)
        first = tiff.pages.first
        # Only a description in the first page makes a stack anything but a run of pages.
        shape = _described_shape(tiff) or (pages, *first.shape)
        if layout is Layout.ANGLES and len(shape) == 3 == first.ndim + 1 and pages % 4 == 0:
            shape = (pages // 4, 4, *first.shape)
        stack = Stack.checked(tuple(shape), np.dtype(first.dtype), layout, limits)
        if stack.bytes > pages * first.nbytes and not tiff.series[0].is_truncated:
            raise ClipError(f"it is truncated: it declares shape {shape}, and has {pages} pages")

        if stack.time_first and stack.frame_bytes >= first.nbytes == stack.bytes // pages:
            arrays = (page.asarray(maxworkers=1) for page in tiff.pages)
            count = stack.frame_bytes // first.nbytes
            frames = (np.stack(list(islice(arrays, count))) for _ in range(stack.length("T")))
        else:
            stack.check_fits_in_memory()
            frames = (frame for frame in stack.frames(tiff.asarray().reshape(stack.shape)))
        interval_s = (tiff.imagej_metadata or {}).get("finterval")
        seconds = (tiff.imagej_metadata or {}).get("tunit", "sec") in ("s", "sec")
        for index, frame in enumerate(frames):
            yield stack.stored(frame, index * float(interval_s) if interval_s and seconds else None)


def _tiff_pages(tiff: tifffile.TiffFile, size_bytes: int, limits: Limits) -> int:
    """Count and check the pages. tifffile ends a cut file early, with only a log line."""
    first, count = tiff.pages.first, 0
    for count, page in enumerate(tiff.pages, 1):
        limits.check_length(count)
        if (page.shape, page.dtype) != (first.shape, first.dtype):
            raise ClipError(f"page {count} has shape {page.shape}, and the first {first.shape}")
        if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > size_bytes:
            raise ClipError(f"it is truncated in page {count}")
    if math.prod(first.chunks) * np.dtype(first.dtype).itemsize > MAX_BYTES_AT_ONCE:
        raise LimitError(f"its strips or tiles are past the limit of {MAX_BYTES_AT_ONCE} bytes")
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    if tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize):
        raise ClipError(f"it is truncated after page {count}")
    return count


def _described_shape(tiff: tifffile.TiffFile) -> tuple[int, ...] | None:
    if not (tiff.is_shaped or tiff.is_imagej or tiff.is_ome):
        return None
    first, *others = (series.shape for series in tiff.series)
    if any(shape != first for shape in others):
        return None
    return (1 + len(others), *first) if others else first
