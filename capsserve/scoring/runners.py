"""Where the scoring is done: in this process, or on Ray."""

from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import dataclass
from typing import Protocol

from capsserve.bundle import Bundle
from capsserve.cpus import usable_cores
from capsserve.errors import UsageError
from capsserve.model import Model
from capsserve.reading.options import ReadOptions

from .entries import Entry, Row
from .scorer import MAX_DECODERS, Scorer


@dataclass(frozen=True)
class Compute:
    """The choices that change how fast the rows come, but not what they say."""

    backend: str = "auto"
    device: str = "auto"
    threads: int | None = None
    workers: int | None = None

    @property
    def decoders(self) -> int:
        return self.workers or min(self.threads or usable_cores(), MAX_DECODERS)


class Runner(Protocol):
    bundle: Bundle
    compute: Compute

    def score(self, batches: Iterable[list[Entry]], root: str, options: ReadOptions) -> Generator[list[Row]]:
        """The rows of every batch, in any order."""


class LocalRunner:
    def __init__(self, model: str, compute: Compute) -> None:
        self._model = Model(model, compute.backend, compute.device, compute.threads)
        self.bundle = self._model.bundle
        self.compute = compute

    def score(self, batches: Iterable[list[Entry]], root: str, options: ReadOptions) -> Generator[list[Row]]:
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
