"""What a model asks of a back end."""

from typing import Protocol

from capsserve.bundle.graphs import Precision
from capsserve.tensors import Floats, Outputs


class Backend(Protocol):
    """Safe to call from several threads. Results are new arrays and do not depend on batch-mates."""

    name: str
    device: str  # Where it really runs: "cpu" or "cuda:N".
    precision: Precision  # Of the graph that it runs.
    granularity: int  # It runs groups of this many images, and a smaller group no faster.

    def infer(self, batch: Floats) -> Outputs:
        """Run a checked, contiguous [N, C, H, W] batch of any N >= 1."""

    def reconstruct(self, poses: Floats, mask: Floats) -> Floats:
        """Draw [N, C, H, W] images from poses [N, K, D], each of the class that its one-hot mask [N, K] picks."""

    def draws(self, batch: Floats) -> Floats:
        """Scores [N, S, K] under each stored draw. Only for an architecture that has draws."""


def one_line(error: BaseException) -> str:
    """A runtime's message, fit to stand inside one of ours."""
    return " ".join(str(error).split()) or type(error).__name__
