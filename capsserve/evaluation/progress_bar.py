"""A passing progress bar for work that can take minutes."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from rich.console import Console
from rich.progress import track

_Item = TypeVar("_Item")


def with_progress(items: Iterable[_Item], total: int, description: str) -> Iterable[_Item]:
    """Drawn on standard error, and only if that is a terminal."""
    if not sys.stderr.isatty():
        return items
    return track(items, description, total, console=Console(stderr=True), transient=True, refresh_per_second=2)
