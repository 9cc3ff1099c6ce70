"""Saying whose fault it is when a clip can't be read: the file's, the machine's or ours."""

import errno
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from polaract.errors import OUR_FAULT, ClipError, InternalError

# These parse in Python, and meet a damaged file with errors of any type. A call that they don't
# accept fails in the caller's frame, so an error in a frame of theirs is about the file.
_PARSERS = ("tifffile", "zipfile", "numpy.lib", "h5py", "scipy.io")


@contextmanager
def naming_faults(name: str | Path = "") -> Iterator[None]:
    prefix = f"{name}: " if name else ""
    try:
        yield
    except (ClipError, InternalError) as error:
        raise type(error)(f"{prefix}{error}", error.needs) from error
    except Exception as error:
        cause = getattr(error, "strerror", None) or error
        if _is_damage(error):
            raise ClipError(f"{prefix}it is damaged or truncated ({cause})") from error
        if isinstance(error, OSError):
            raise ClipError(f"{prefix}{cause}") from error
        raise InternalError(f"{prefix}{OUR_FAULT} ({type(error).__name__}: {error})") from error


def _is_damage(error: Exception) -> bool:
    if type(error).__module__ == "av.error":
        return True
    if isinstance(error, ImportError | MemoryError):
        return False
    if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # As of a bad seek.
        return False
    frames = traceback.walk_tb(error.__traceback__)
    return any(frame.f_globals.get("__name__", "").startswith(_PARSERS) for frame, _ in frames)
