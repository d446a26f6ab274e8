"""Gather concurrent requests into batches: whenever the model is free, it takes what is waiting.

There is no batching window, so a lone request never waits, and batches grow by themselves under load. BentoML's
dispatcher is not used: after a busy spell it keeps holding lone requests back, its queue has no bound, and only its
own HTTP routes can reach it.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from capsserve.backends.batches import join
from capsserve.tensors import Floats, Outputs, slice_outputs

from .metrics import ModelMetrics


@dataclass(eq=False)
class _Job:
    waiting: Floats  # The rows that no batch has taken yet.
    answer: asyncio.Future[Outputs]
    queued_at: float | None  # Until its first batch.
    total_rows: int
    done_rows: int = 0
    parts: list[Outputs] = field(default_factory=list)


_Batch = list[tuple[_Job, Floats]]


class Batcher:
    """Runs the model in a thread that starts the next batch without waiting for the event loop."""

    def __init__(self, run: Callable[[Floats], Outputs], max_batch: int, metrics: ModelMetrics) -> None:
        self._run = run
        self._max_batch = max_batch
        self._metrics = metrics
        self._jobs: list[_Job] = []
        self._changed = threading.Condition(threading.Lock())
        threading.Thread(target=self._keep_running, name="batcher", daemon=True).start()

    async def infer(self, rows: Floats) -> Outputs:
        """Cancelling this call drops the rows that have not run yet."""
        if not len(rows):
            return self._run(rows)
        job = _Job(rows, asyncio.get_running_loop().create_future(), time.perf_counter(), len(rows))
        with self._changed:
            self._jobs.append(job)
            self._changed.notify()
        return await job.answer

    def _keep_running(self) -> None:
        while True:
            self._run_batch(self._next_batch())

    def _next_batch(self) -> _Batch:
        """Half goes to the oldest requests and the rest to the smallest, so neither large nor small ones starve."""
        with self._changed:
            while not self._drop_finished():
                self._changed.wait()
            batch = list(_take(self._jobs, (self._max_batch + 1) // 2))
            room = self._max_batch - sum(len(rows) for _, rows in batch)
            return [*batch, *_take(sorted(self._jobs, key=lambda job: len(job.waiting)), room)]

    def _drop_finished(self) -> list[_Job]:
        self._jobs = [job for job in self._jobs if len(job.waiting) and not job.answer.done()]
        return self._jobs

    def _run_batch(self, batch: _Batch) -> None:
        started = time.perf_counter()
        outcome: Outputs | Exception
        try:
            outcome = self._run(np.concatenate([rows for _, rows in batch]))
        except Exception as error:
            outcome = error
        loop = batch[0][0].answer.get_loop()
        if not loop.is_closed():
            loop.call_soon_threadsafe(self._deliver, batch, outcome, started, time.perf_counter() - started)

    def _deliver(self, batch: _Batch, outcome: Outputs | Exception, started: float, seconds: float) -> None:
        stop = 0
        for job, rows in batch:
            start, stop = stop, stop + len(rows)
            if job.queued_at is not None:
                self._metrics.queue_seconds.observe(started - job.queued_at)
                job.queued_at = None
            if job.answer.done():
                continue
            if isinstance(outcome, Exception):
                job.answer.set_exception(outcome)
                continue
            job.parts.append(slice_outputs(outcome, start, stop))
            job.done_rows += len(rows)
            if job.done_rows == job.total_rows:
                job.answer.set_result(join(job.parts))
        self._metrics.batch_size.observe(stop)
        self._metrics.inference_seconds.observe(seconds)


def _take(jobs: Iterable[_Job], room: int) -> Iterator[tuple[_Job, Floats]]:
    for job in jobs:
        if not room:
            return
        if len(job.waiting):
            rows, job.waiting = job.waiting[:room], job.waiting[room:]
            room -= len(rows)
            yield job, rows
