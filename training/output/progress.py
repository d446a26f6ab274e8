"""A run's terminal: the progress bar and Ctrl-C."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from types import FrameType
from typing import Any, Self

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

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
    live = Live("starting", console=console, refresh_per_second=2) if visible and console.is_terminal else None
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
        validated = bool(record.history) and record.history[-1].step == record.step
        if live:
            rows = Table.grid()  # Side by side they would not fit in 80 columns.
            rows.add_row(ProgressBar(record.recipe.steps, record.step, width=72))
            rows.add_row("  ".join(parts))
            live.update(rows)
        elif visible and (validated or time.monotonic() - logged_at >= _LOG_SECONDS):
            say("  ".join(parts))
            logged_at = time.monotonic()

    with live or nullcontext():
        yield show
