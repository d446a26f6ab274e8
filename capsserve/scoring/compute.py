"""How much of a machine scoring uses."""

from dataclasses import dataclass

from capsserve.cpus import usable_cores

from .scorer import MAX_DECODERS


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
