"""A worker of `capsserve serve`: the BentoML service under uvicorn, as `bentoml serve` would run it."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from ..bento import CapsServe
from ..settings import Settings
from .ports import BACKLOG

# Longer than the 60 s of common load balancers, which would otherwise send requests into closing connections.
_KEEP_ALIVE = 75
_MAX_HEAD_BYTES = 2**20


def serve(settings: Settings, listener: socket.socket, on_ready: Callable[[], None]) -> None:
    class Protocol(_GuardedProtocol):
        head_timeout = settings.read_timeout

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            if self.started:
                on_ready()

    _allow_many_connections()
    config = uvicorn.Config(
        CapsServe.to_asgi(),  # type: ignore[attr-defined]
        http=Protocol,
        ws="none",
        lifespan="on",
        backlog=BACKLOG,
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE,
        timeout_graceful_shutdown=2,  # uvicorn is told to stop only after the requests have drained.
        ssl_certfile=settings.tls_cert,
        ssl_keyfile=settings.tls_key,
    )
    Server(config).run([listener])


class _GuardedProtocol(HttpToolsProtocol):
    """Closes a connection whose request line and headers never end. uvicorn bounds neither their time nor size."""

    head_timeout: float
    _head_timer: asyncio.TimerHandle | None = None
    _head_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._head_timer = self.loop.call_later(self.head_timeout, transport.abort)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self.cycle is None or self.cycle.response_complete:
            self._head_bytes += len(data)
            self._head_timer = self._head_timer or self.loop.call_later(self.head_timeout, self.transport.abort)
            if self._head_bytes > _MAX_HEAD_BYTES:
                self.transport.abort()

    def on_headers_complete(self) -> None:
        self._stop_timer()
        self._head_bytes = 0
        super().on_headers_complete()

    def _stop_timer(self) -> None:
        if self._head_timer:
            self._head_timer.cancel()
            self._head_timer = None


def _allow_many_connections() -> None:
    """Many systems start a process with room for only 1,024 open files."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
