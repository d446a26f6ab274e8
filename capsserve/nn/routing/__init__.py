"""Routing algorithms, one to a module. A module named here defines `ROUTER`, its subclass of `Router`.

In evaluation mode a router must draw no random numbers, loop a fixed number of times, use operators that ONNX has, keep
to rank 8, and read the batch size as `x.shape[0]`, never `len(x)`. `tests/nn/test_matrix_networks.py` picks it up.
"""

import importlib
import pkgutil

from capsserve.bundle.architecture import Routing
from capsserve.errors import UsageError

from ..windows import Windows
from .base import Router


def algorithms() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(__path__) if module.name != "base")


def build_router(routing: Routing, types: int, parents: int, dimensions: int, windows: Windows | None = None) -> Router:
    """Build the named router. Without `windows` there is one child of each type, and every parent sees them all."""
    if routing.algorithm not in algorithms():
        raise UsageError(f"unknown routing algorithm {routing.algorithm!r}: choose from {', '.join(algorithms())}")
    router: type[Router] = importlib.import_module(f".{routing.algorithm}", __name__).ROUTER
    return router(types, windows or Windows((1, 1), (1, 1)), parents, dimensions, routing.iterations)
