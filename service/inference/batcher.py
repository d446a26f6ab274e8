"""Gather concurrent requests into batches: whenever the model is free, it takes what is waiting.

There is no fixed window, so a lone request never waits, and batches grow by themselves under load. BentoML's
dispatcher is not used: after a busy spell it keeps holding lone requests back, its queue has no bound, and only its
own HTTP routes can reach it.
"""

import asyncio
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from capsserve.backends.batches import join
from capsserve.tensors import Floats, Outputs, slice_outputs

from ..monitoring.metrics import ModelMetrics
from ..monitoring.tracing import Stage

# In seconds. A turn of the event loop that is shorter than the first has done no work.
_IDLE_TURN, _LONGEST_GATHERING = 40e-6, 0.01


@dataclass(frozen=True)
class Lanes:
    """A back end that runs `count` groups of `width` images side by side, and a partial group no faster."""

    width: int = 1
    count: int = 1


@dataclass(eq=False)
class _Job:
    rows: Floats
    answer: asyncio.Future[Outputs]
    queued_at: float
    started_at: float = math.inf  # Of its first batch.
    ended_at: float = 0.0
    taken: int = 0
    done: int = 0
    parts: dict[int, Outputs] = field(default_factory=dict)  # By first row: batches may end out of order.

    @property
    def waiting(self) -> int:
        return len(self.rows) - self.taken


_Batch = list[tuple[_Job, int, int]]  # Of each job, the rows from and to.


class Batcher:
    """Runs the model in threads that start the next batch without waiting for the event loop."""

    def __init__(self, run: Callable[[Floats], Outputs], max_batch: int, lanes: Lanes, metrics: ModelMetrics) -> None:
        self._run = run
        self._max_batch = max_batch
        self._lanes = lanes
        self._metrics = metrics
        self._jobs: list[_Job] = []
        self._busy_lanes = 0
        self._waking = self._closed = False
        self._changed = threading.Condition(threading.Lock())
        for _ in range(lanes.count):
            threading.Thread(target=self._keep_running, name="batcher", daemon=True).start()

    async def infer(self, rows: Floats, stages: list[Stage] | None = None) -> Outputs:
        """Cancelling this call drops the rows that have not run yet. Their waiting and running join `stages`."""
        if not len(rows):
            return self._run(rows)
        loop = asyncio.get_running_loop()
        job = _Job(rows, loop.create_future(), time.perf_counter())
        with self._changed:
            self._jobs.append(job)
        if not self._waking:
            self._waking = True
            loop.call_soon(self._wake, job.queued_at + _LONGEST_GATHERING)
        outputs = await job.answer
        if stages is not None:
            stages += Stage("queue", job.queued_at, job.started_at), Stage("inference", job.started_at, job.ended_at)
        return outputs

    def close(self) -> None:
        """End the threads, and with them their hold on the model. Nothing may be waiting."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _wake(self, deadline: float, last_turn: float = 0.0) -> None:
        """Start an idle model once the loop has nothing else to do, since what it is doing may add to the batch."""
        now = time.perf_counter()
        if last_turn + _IDLE_TURN < now < deadline:
            asyncio.get_running_loop().call_soon(self._wake, deadline, now)
            return
        self._waking = False
        with self._changed:
            self._wake_if_due()

    def _keep_running(self) -> None:
        while True:
            with self._changed:
                while not (size := self._size_after_pruning()):
                    if self._closed:
                        return
                    self._changed.wait()
                batch = self._take_batch(size)
                lanes = math.ceil(size / self._lanes.width)
                self._busy_lanes += lanes
                self._wake_if_due()
            self._run_batch(batch)
            del batch  # An idle thread would keep its last requests in memory.
            with self._changed:
                self._busy_lanes -= lanes

    def _wake_if_due(self) -> None:
        if self._next_size():
            self._changed.notify()

    def _size_after_pruning(self) -> int:
        self._jobs = [job for job in self._jobs if job.waiting and not job.answer.done()]
        return self._next_size()

    def _next_size(self) -> int:
        """An idle model starts at once. Beyond that only full lanes run; the rest fills up for the next batch."""
        width, free = self._lanes.width, self._lanes.count - self._busy_lanes
        if free <= 0:
            return 0
        waiting = min(self._max_batch, sum(job.waiting for job in islice(self._jobs, 2 * self._max_batch)))
        if self._busy_lanes:
            return width * min(free, waiting // width)
        return waiting - waiting % (width * free) or waiting

    def _take_batch(self, size: int) -> _Batch:
        """Half goes to the oldest requests and the rest to the smallest, so neither large nor small ones starve."""
        oldest = list(_take(self._jobs, (size + 1) // 2))
        return [*oldest, *_take(sorted(self._jobs, key=lambda job: job.waiting), size // 2)]

    def _run_batch(self, batch: _Batch) -> None:
        started = time.perf_counter()
        outcome: Outputs | Exception
        try:
            outcome = self._run(np.concatenate([job.rows[start:stop] for job, start, stop in batch]))
        except Exception as error:
            outcome = error
        with suppress(RuntimeError):  # The loop has closed.
            loop = batch[0][0].answer.get_loop()
            loop.call_soon_threadsafe(self._deliver, batch, outcome, started, time.perf_counter() - started)

    def _deliver(self, batch: _Batch, outcome: Outputs | Exception, started: float, seconds: float) -> None:
        end = 0
        for job, start, stop in batch:
            begin, end = end, end + stop - start
            if start == 0:
                self._metrics.queue_seconds.observe(started - job.queued_at)
            if job.answer.done():
                continue
            if isinstance(outcome, Exception):
                job.answer.set_exception(outcome)
                continue
            job.parts[start] = slice_outputs(outcome, begin, end)
            job.done += stop - start
            job.started_at, job.ended_at = min(job.started_at, started), max(job.ended_at, started + seconds)
            if job.done == len(job.rows):
                job.answer.set_result(join(job.parts[first] for first in sorted(job.parts)))
        self._metrics.count_batch(end, seconds)


def _take(jobs: Iterable[_Job], room: int) -> Iterator[tuple[_Job, int, int]]:
    for job in jobs:
        if not room:
            return
        if count := min(room, job.waiting):
            job.taken += count
            room -= count
            yield job, job.taken - count, job.taken
