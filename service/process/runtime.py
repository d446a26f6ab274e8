"""One worker's life: load and warm up, serve both protocols, and on a signal finish what was accepted."""

import asyncio
import gc
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from types import FrameType

import psutil

from ..grpc.app import GrpcApp
from ..http.app import build_http_app
from ..inference.admission import Admission
from ..inference.offload import Offload
from ..inference.registry import Registry
from ..monitoring import metrics
from ..monitoring.logs import Log
from ..monitoring.tracing import open_tracer
from ..settings import Settings

_WATCH_INTERVAL = 0.5
_REPOSITORY_INTERVAL = 1.0
_LAST_WRITES = 1.0  # Seconds for answers that are on their way out.


class Runtime:
    def __init__(self, settings: Settings) -> None:
        parent = multiprocessing.parent_process()
        self._parent_pid = parent.pid if parent else os.getppid()
        self._settings = settings
        self._log = Log()
        self._log.take_over_logging()
        self._admission = Admission(settings, self._log, open_tracer())
        self._offload = Offload(settings.worker_threads, settings.pixel_bytes)
        self._models = Registry(settings, self._offload)
        self.http_app = build_http_app(settings, self._admission, self._models, self._offload)
        self._stop_http: Callable[[], object] = lambda: None
        self._draining: asyncio.Task[None] | None = None

    async def start(self) -> None:
        self._grpc = GrpcApp(self._settings, self._admission, self._models, self._offload)
        await self._grpc.start()
        self._intercept_signals()
        self._watching = asyncio.create_task(self._watch())
        gc.freeze()  # Each full collection would otherwise walk every imported module while requests wait.
        if self._settings.model_repository:
            threading.Thread(target=self._follow_repository, name="repository", daemon=True).start()
        self._admission.ready = True

    async def stop(self) -> None:
        self._watching.cancel()
        await self._grpc.stop(_LAST_WRITES)
        if self._admission.tracer:
            await asyncio.to_thread(self._admission.tracer.close)
        self._log.close()

    def _follow_repository(self) -> None:
        while self._draining is None:
            time.sleep(_REPOSITORY_INTERVAL)
            self._models.refresh()

    def _intercept_signals(self) -> None:
        """The HTTP server would close its port at once and stop gRPC last. It gets the signal once both are idle."""
        stop_http = signal.getsignal(signal.SIGTERM)
        if threading.current_thread() is not threading.main_thread() or not callable(stop_http):
            return
        self._stop_http = lambda: stop_http(signal.SIGTERM, None)
        loop = asyncio.get_running_loop()

        def on_signal(number: int, _: FrameType | None) -> None:
            # Ctrl-C comes from a person, who has no load balancer to wait for.
            loop.call_soon_threadsafe(self._shut_down, self._settings.shutdown_delay if number == signal.SIGTERM else 0)

        signal.signal(signal.SIGTERM, on_signal)
        signal.signal(signal.SIGINT, on_signal)

    def _shut_down(self, delay: float) -> None:
        self._draining = self._draining or asyncio.create_task(self._drain(delay))

    async def _drain(self, delay: float) -> None:
        admission = self._admission
        admission.ready = False
        self._log.info("shutting down", open_requests=admission.open_calls)
        await self._grpc.report_not_serving()
        await asyncio.sleep(delay)
        admission.accepting = False
        deadline = time.monotonic() + self._settings.shutdown_timeout
        while admission.open_calls and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        self._log.info("stopped", abandoned_requests=admission.open_calls)
        self._stop_http()

    async def _watch(self) -> None:
        process = psutil.Process()
        while True:
            metrics.resident_bytes.set(process.memory_info().rss)
            if os.getppid() != self._parent_pid:
                self._shut_down(0)
            await asyncio.sleep(_WATCH_INTERVAL)
