"""TIFF stacks, a frame at a time."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from typing import IO, Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from tifffile import COMPRESSION, PHOTOMETRIC

from polaract.clips.arrays import Array, read_array, sliced
from polaract.clips.frame import Hints, Stored
from polaract.clips.limits import MAX_BYTES_AT_ONCE, Limits
from polaract.errors import ClipError, LimitError
from polaract.polarization.layouts import Layout, Pixels

_LOSSY = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.JPEG_2000_LOSSY)
_UNITS_S = {
    "n(ano)?s.*": 1e-9,
    r"(u|\u00b5|\u03bc|\\+u00b5|micro)s.*": 1e-6,
    "m(illi)?s.*": 1e-3,
    "s|sec.*": 1,
    "min.*": 60,
    "h|hrs?|hours?": 3600,
}


def read_tiff(file: IO[bytes], size_bytes: int, hints: Hints) -> Iterator[Stored]:
    with tifffile.TiffFile(file, name="clip.tif", _multifile=False) as tiff:
        pages, first = _checked_pages(tiff, size_bytes, hints.limits), tiff.pages.first
        # Only a description in the first page makes a stack anything but a run of pages.
        shape = _described_shape(tiff) or (pages, *first.shape)
        one_angle = first.ndim == 2 or first.shape[2:] == (3,)
        in_fours = one_angle and pages % 4 == 0 and shape == (pages, *first.shape)
        if hints.layout is Layout.ANGLES and in_fours and not hints.axes:
            shape = (pages // 4, 4, *first.shape)
        elif one_angle and len(shape) > first.ndim and _is_in_time(tiff, shape):
            hints = replace(hints, axes=hints.axes or "THWC"[: len(shape)])

        array = _array(tiff, tuple(shape), pages)
        if array.bytes > pages * first.nbytes and not tiff.series[0].is_truncated:
            raise ClipError(f"it is truncated: it declares shape {shape}, and has {pages} pages")
        interval_s, shown = _interval_s(tiff), partial(_as_shown, tiff, hints.plain)
        for index, stored in enumerate(read_array(array, hints)):
            yield replace(
                stored,
                pixels=partial(shown, stored),
                time_s=index * interval_s if interval_s else None,
                lossy=first.compression in _LOSSY,
            )


def _array(tiff: tifffile.TiffFile, shape: tuple[int, ...], pages: int) -> Array:
    whole = cache(lambda: tiff.asarray(maxworkers=1).reshape(shape))

    def read(axis: int, start: int, stop: int) -> NDArray[Any]:
        each, rest = divmod(pages, shape[0])
        if axis == 0 and not rest and array.bytes == pages * tiff.pages.first.nbytes:
            wanted = range(start * each, stop * each)
            values = [tiff.pages[page].asarray(maxworkers=1) for page in wanted]
            return np.stack(values).reshape(-1, *shape[1:])
        array.check_fits_in_memory()
        return sliced(whole(), axis, start, stop)

    array = Array(shape, np.dtype(tiff.pages.first.dtype), read, (1, *shape[1:]))
    return array


def _checked_pages(tiff: tifffile.TiffFile, size_bytes: int, limits: Limits) -> int:
    """Count and check the pages. tifffile ends a cut file early, with only a log line."""
    first, count = tiff.pages.first, 0
    for count, page in enumerate(tiff.pages, 1):
        limits.check_length(count)
        if (page.shape, page.dtype) != (first.shape, first.dtype):
            raise ClipError(f"page {count} has shape {page.shape}, and the first {first.shape}")
        sizes = (*page.shape, *page.chunks, *page.dataoffsets, *page.databytecounts)
        paired = 0 < len(page.dataoffsets) == len(page.databytecounts)
        if not (paired and all(isinstance(size, int) for size in sizes)):
            raise ClipError(f"the tags of page {count} are damaged")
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


def _is_in_time(tiff: tifffile.TiffFile, shape: tuple[int, ...]) -> bool:
    """Whether each page is surely a frame. Four may be angles, and tifffile saves any array."""
    if shape[1:] != tiff.pages.first.shape:
        return False
    if (tiff.is_imagej or tiff.is_ome) and tiff.series[0].axes.startswith("T"):
        return True
    return shape[0] != 4 and not (tiff.is_shaped and len(tiff.series) == 1)


def _interval_s(tiff: tifffile.TiffFile) -> float | None:
    """From ImageJ's or OME's description."""
    ome = dict(re.findall(r'\b(TimeIncrement\w*)="([^"]*)"', tiff.ome_metadata or ""))
    imagej = tiff.imagej_metadata or {}
    try:
        interval = float(imagej.get("finterval", ome.get("TimeIncrement", 0)))
    except ValueError:
        raise ClipError("the frame interval in its description is no number") from None
    unit = str(imagej.get("tunit", ome.get("TimeIncrementUnit", "s"))).lower()
    known = (seconds for name, seconds in _UNITS_S.items() if re.fullmatch(name, unit))
    return interval * next(known, 0) if 0 < interval < math.inf else None


def _as_shown(tiff: tifffile.TiffFile, plain: bool, stored: Stored) -> Pixels:
    """Follow the tags that say what the values mean, and for plain video which way is up."""
    page, pixels = tiff.pages.first, stored.pixels()
    if page.photometric == PHOTOMETRIC.MINISWHITE and pixels.dtype.kind == "u":
        pixels = 2**page.bitspersample - 1 - pixels
    elif page.photometric == PHOTOMETRIC.PALETTE and not tiff.is_imagej and pixels.shape[2] == 1:
        pixels = np.asarray(page.colormap).T[pixels[..., 0]]  # ImageJ's palette is only a view.
    orientation = page.tags.valueof("Orientation", 1) if plain else 1
    pixels = pixels.swapaxes(0, 1) if orientation > 4 else pixels
    rows, columns = (-1 if orientation in ways else 1 for ways in ((3, 4, 7, 8), (2, 3, 6, 7)))
    return pixels[::rows, ::columns]
