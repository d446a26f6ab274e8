"""Routing algorithms, one to a module. A module named here defines `ROUTER`, its subclass of `Router`."""

import importlib
import pkgutil

from capsserve.architecture import Routing
from capsserve.errors import UsageError

from .base import Router


def algorithms() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(__path__) if module.name != "base")


def build_router(routing: Routing, children: int, parents: int, dimensions: int) -> Router:
    if routing.algorithm not in algorithms():
        raise UsageError(f"unknown routing algorithm {routing.algorithm!r}: choose from {', '.join(algorithms())}")
    router: type[Router] = importlib.import_module(f".{routing.algorithm}", __name__).ROUTER
    return router(children, parents, dimensions, routing.iterations)
