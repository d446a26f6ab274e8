"""Run decoders in processes of their own, so that one that crashes or hangs costs only the file it was reading."""

import multiprocessing
import queue
import signal
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, Generic, TypeVar

from capsserve.errors import CapsserveError

Item = TypeVar("Item")
Result = TypeVar("Result")

_PATIENCE_SECONDS = 120.0
_START_ATTEMPTS = 3


@dataclass(frozen=True)
class Crash:
    cause: str


@dataclass(frozen=True)
class _Question:
    argument: Any


_to_parent: list[Connection] = []  # In a child.


def ask_parent(argument: Any) -> Any:
    """In a child: what the pool's `answer` gives for this."""
    [pipe] = _to_parent
    pipe.send(_Question(argument))
    return pipe.recv()


class IsolatedPool(Generic[Item, Result]):
    """Calls `function`, which maps items to one result each, in up to `size` processes. They start when needed."""

    def __init__(
        self,
        function: Callable[[Sequence[Item]], list[Result]],
        size: int,
        patience: float = _PATIENCE_SECONDS,
        answer: Callable[[Any], Any] | None = None,
    ) -> None:
        self._workers = [_Worker(function, patience, answer) for _ in range(size)]
        self._idle: queue.LifoQueue[_Worker[Item, Result]] = queue.LifoQueue()
        for worker in self._workers:
            self._idle.put(worker)
        self._threads = ThreadPoolExecutor(size, initializer=_shield_children_from_ctrl_c)

    def submit(self, items: Sequence[Item]) -> Future[list[Result | Crash]]:
        return self._threads.submit(self._run, items)

    def close(self) -> None:
        for worker in self._workers:
            worker.retire()
        self._threads.shutdown(cancel_futures=True)
        for worker in self._workers:
            worker.stop()

    def _run(self, items: Sequence[Item]) -> list[Result | Crash]:
        worker = self._idle.get()
        try:
            results = worker.call(items)
            if not isinstance(results, Crash):
                return [*results]
            # Only an item that fails again, alone, is to blame: the process may have been killed from outside.
            retries = (worker.call([item]) for item in items)
            return [retry if isinstance(retry, Crash) else retry[0] for retry in retries]
        finally:
            self._idle.put(worker)


class _Worker(Generic[Item, Result]):
    def __init__(
        self, function: Callable[[Sequence[Item]], list[Result]], patience: float, answer: Callable[[Any], Any] | None
    ) -> None:
        self._function, self._answer = function, answer
        self._patience = patience
        self._process: BaseProcess | None = None
        self._retired = False

    def call(self, items: Sequence[Item]) -> list[Result] | Crash:
        if self._process is None:
            self._start()
        with suppress(OSError):  # If the process has died, receiving tells how.
            self._pipe.send(items)
        return self._receive(self._patience)

    def retire(self) -> None:
        """Interrupt a call that another thread is waiting on, and refuse further ones."""
        self._retired = True
        if process := self._process:
            process.kill()

    def stop(self) -> int | None:
        process, self._process = self._process, None
        if process is None:
            return None
        self._pipe.close()
        process.kill()
        process.join()
        return process.exitcode

    def _start(self) -> None:
        # A forked child would inherit the model's threads and every pipe, and so outlive a killed parent.
        context = multiprocessing.get_context("spawn")
        for _ in range(_START_ATTEMPTS):
            if self._retired:
                raise CancelledError
            self._pipe, far_end = context.Pipe()
            with far_end:
                process = context.Process(target=_serve, args=(far_end, self._function), daemon=True)
                process.start()
            self._process = process
            greeting = self._receive(_PATIENCE_SECONDS)
            if not isinstance(greeting, Crash) and not self._retired:
                return
        cause = greeting.cause if isinstance(greeting, Crash) else "the run has ended"
        raise CapsserveError(f"cannot start a decoding process ({cause}): check free memory, or lower --workers")

    def _receive(self, seconds: float) -> list[Result] | Crash:
        try:
            while self._pipe.poll(seconds):
                message: list[Result] | Crash | _Question = self._pipe.recv()
                if not isinstance(message, _Question):
                    return message
                assert self._answer
                self._pipe.send(self._answer(message.argument))
        except (EOFError, OSError):
            if self._process:
                self._process.join(1)  # An exiting process closes its pipe a moment before it has a status.
            code = self.stop() or 0
            return Crash(signal.strsignal(-code) or f"signal {-code}" if code < 0 else f"exit status {code}")
        self.stop()
        return Crash(f"no answer in {seconds:g} s")


def _shield_children_from_ctrl_c() -> None:
    """A terminal interrupts the whole process group. Children inherit this thread's mask from their first moment."""
    if sys.platform != "win32":
        resource_tracker.ensure_running()  # Starting it clears the mask.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])


def _serve(pipe: Connection, function: Callable[[Sequence[Item]], list[Result]]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _to_parent.append(pipe)
    answer: list[Result] | Crash = []
    with suppress(EOFError, OSError):  # The parent has gone.
        while True:
            pipe.send(answer)
            items = pipe.recv()
            try:
                answer = function(items)
            except Exception as error:
                answer = Crash(" ".join(f"{type(error).__name__}: {error}".split()))
