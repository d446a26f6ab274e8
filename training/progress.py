"""A run's terminal: the progress bar and Ctrl-C."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from types import FrameType
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from capsserve.cli.terminal import printable

from .checkpoints import Record

_LOG_SECONDS = 30


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


class StopRequest:
    """Turns Ctrl-C and SIGTERM into a flag, so that the step under way is saved. A second Ctrl-C ends at once."""

    def __init__(self) -> None:
        self.requested = False
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._previous = {number: signal.signal(number, self._handle) for number in (signal.SIGINT, signal.SIGTERM)}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _handle(self, number: int, _: FrameType | None) -> None:
        if self.requested and number == signal.SIGINT:
            raise KeyboardInterrupt
        self.requested = True


@contextmanager
def progress_bar(start: Record, visible: bool) -> Iterator[Callable[[Record, float], None]]:
    """A bar on a terminal; in a log, a line at each validation and twice a minute."""
    console = Console(stderr=True)
    columns = BarColumn(bar_width=20), TextColumn("{task.description}", markup=False)
    bar = Progress(*columns, console=console, refresh_per_second=2, disable=not (visible and console.is_terminal))
    task = bar.add_task("starting", total=start.recipe.steps, completed=start.step)
    logged_at = time.monotonic()

    def show(record: Record, loss: float) -> None:
        nonlocal logged_at
        pace = (record.seconds - start.seconds) / (record.step - start.step)
        parts = [
            f"step {record.step:,}/{record.recipe.steps:,}",
            f"{timedelta(seconds=round(pace * (record.recipe.steps - record.step)))} left",
            f"{record.recipe.batch / pace:,.0f} images/s",
            f"loss {loss:.4f}",
            *(f"validation error {line.validation_error:.2%}" for line in record.history[-1:]),
        ]
        bar.update(task, completed=record.step, description="  ".join(parts))
        validated = bool(record.history) and record.history[-1].step == record.step
        if visible and bar.disable and (validated or time.monotonic() - logged_at >= _LOG_SECONDS):
            say("  ".join(parts))
            logged_at = time.monotonic()

    with bar:
        yield show
