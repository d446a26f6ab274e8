"""Where the scoring is done: in this process, or on Ray."""

from collections.abc import Generator, Iterable
from contextlib import closing
from typing import Protocol

from capsserve.bundle import Bundle
from capsserve.errors import UsageError
from capsserve.reading.options import ReadOptions

from .entries import Entry, ResultRow
from .scorer import Compute, Scorer


class Runner(Protocol):
    bundle: Bundle
    compute: Compute

    def score(self, batches: Iterable[list[Entry]], root: str, options: ReadOptions) -> Generator[list[ResultRow]]:
        """The rows of every batch, in any order."""


class LocalRunner:
    def __init__(self, model: str, compute: Compute) -> None:
        self._model = compute.load(model)
        self.bundle = self._model.bundle
        self.compute = compute

    def score(self, batches: Iterable[list[Entry]], root: str, options: ReadOptions) -> Generator[list[ResultRow]]:
        with closing(Scorer(self._model, root, options, self.compute.decoders)) as scorer:
            yield from scorer.score(batches)


def open_runner(name: str, address: str | None, model: str, compute: Compute) -> Runner:
    if name == "ray":
        from .ray_runner import RayRunner

        return RayRunner(model, compute, address)
    if name != "local":
        raise UsageError(f"--runner is {name!r}: choose local or ray")
    if address is not None:
        raise UsageError("--address names a Ray cluster: add --runner ray")
    return LocalRunner(model, compute)
