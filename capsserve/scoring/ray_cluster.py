"""Start Ray on this machine, or join a cluster, without any connection to the outside."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from capsserve.cpus import usable_cores
from capsserve.errors import CapsserveError, UsageError, needs_extra

_CONNECT_SECONDS = 10


def check_address(address: str) -> None:
    """Ray itself would retry a wrong address for many minutes."""
    if address == "auto":
        return
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or int(port) > 65535:
        raise UsageError(f"--address is {address!r}: give the head node's HOST:PORT (usually 6379), or auto")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
    except OSError as error:
        raise CapsserveError(
            f"no Ray cluster answers at {address} ({error.strerror or error}): start one, or leave out --address"
        ) from error


def import_ray(address: str | None) -> None:
    if address is None:
        # Despite its name this holds on Linux too: the node takes the loopback address. Ray reads it on import.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    # Else every actor pool prints a false alarm about restarts (ray-project/ray#57733).
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    with needs_extra("ray", "--runner ray"):
        import_module("ray.data")


@contextmanager
def _without_api_server() -> Iterator[None]:
    """Keep Ray from starting its API server.

    That process asks the cloud metadata addresses who hosts it, even with the dashboard and usage reports off.

    Scoring does not need it, and it has no switch. The name is private, so pyproject.toml caps Ray's version.
    """
    node = import_module("ray._private.node").Node
    start = node.start_api_server
    node.start_api_server = lambda *arguments, **options: None
    try:
        yield
    finally:
        node.start_api_server = start


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    import ray

    try:
        with _without_api_server():
            ray.init(
                address or "local",
                num_cpus=None if address else usable_cores(),
                include_dashboard=False,
                log_to_driver=False,
                logging_level=logging.ERROR,
            )
    except Exception as error:  # A node that is slow to start raises a bare Exception.
        ray.shutdown()
        action = f"join the Ray cluster at {address}" if address else "start Ray"
        raise CapsserveError(f"cannot {action}: {' '.join(str(error).split())}") from error
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    # Failures come back as exceptions, and Ray Data keeps its own log file.
    for handler in logging.getLogger("ray.data").handlers:
        if not isinstance(handler, logging.FileHandler) and handler.level > logging.DEBUG:
            handler.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        ray.shutdown()
