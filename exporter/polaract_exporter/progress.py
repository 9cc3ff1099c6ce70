"""Progress bars, on standard error so that results can be piped."""

from collections.abc import Iterable
from typing import TypeVar

import rich.progress
from rich.console import Console

T = TypeVar("T")

console = Console(stderr=True, markup=False, highlight=False)


def track(items: Iterable[T], title: str, total: int | None = None, done: int = 0) -> Iterable[T]:
    return rich.progress.track(items, title, total, completed=done, console=console)
