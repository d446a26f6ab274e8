"""Show how far a run is, on standard error: a bar on a terminal, a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

_LOG_SECONDS = 10
# The rate is taken over the last half minute: a folder may hold scans first and photos later.
_WINDOW_SECONDS = 30


def as_rate(images_per_second: float) -> str:
    return f"{images_per_second:,.{0 if images_per_second >= 10 else 1}f} images/s"


@contextmanager
def meter(total: int, done: int) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with each number of images scored."""
    console = Console(stderr=True)
    bar = Progress(
        BarColumn(),
        TextColumn("{task.description}"),
        console=console,
        transient=True,
        speed_estimate_period=_WINDOW_SECONDS,
        refresh_per_second=4,
        redirect_stdout=False,
    )
    task = bar.add_task(f"{done:,}/{total:,} images", total=total, completed=done)
    started = time.monotonic()
    next_line = started + _LOG_SECONDS

    def advance(images: int) -> None:
        nonlocal next_line
        bar.advance(task, images)
        state, now = bar.tasks[0], time.monotonic()
        rate = state.speed or (state.completed - done) / max(now - started, 1e-3)
        left = timedelta(seconds=round((total - state.completed) / rate))
        text = f"{state.completed:,}/{total:,} images, {as_rate(rate)}, {left} left"
        bar.update(task, description=text)
        if not console.is_interactive and (now >= next_line or state.finished):
            print(text, file=sys.stderr, flush=True)
            next_line = now + _LOG_SECONDS

    if not console.is_interactive:
        print(bar.tasks[0].description, file=sys.stderr, flush=True)
        yield advance
        return
    with bar:
        yield advance
