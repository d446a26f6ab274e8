"""The parent process of `capsserve serve`: it holds the ports, starts the workers and replaces those that die.

BentoML's own supervisor opens two control ports that ask for no key, looks for dead workers only every 10 seconds,
and retries a failed start for ever.
"""

import multiprocessing
import os
import shutil
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from types import FrameType

from capsserve.errors import CapsserveError

from ..monitoring.logs import log_line, write
from ..settings import Settings, export_settings, load_settings
from .ports import listen_for_http, reserve_grpc_port

_POLL_INTERVAL = 0.1
_FAILED_RESTARTS = 3  # In a row, before the server gives up and leaves the matter to what started it.
_EXIT_MARGIN = 10  # Seconds past the drain before a worker is killed.

_READY = "ready"


def supervise(settings: Settings) -> None:
    """Serve until SIGTERM or Ctrl-C."""
    stop = _StopSignals()
    with (
        listen_for_http(settings) as listener,
        reserve_grpc_port(settings) as reservation,
        tempfile.TemporaryDirectory(prefix="capsserve-", ignore_cleanup_errors=True) as scratch,
    ):
        export_settings(port=listener.getsockname()[1], grpc_port=reservation.getsockname()[1])
        settings = load_settings()
        _set_worker_environment(Path(scratch))
        workers: list[_Worker] = []
        try:
            workers += (_Worker(listener, scratch) for _ in range(settings.workers))
            _keep_running(settings, workers, stop, lambda: _Worker(listener, scratch))
        finally:
            listener.close()
            _stop(settings, workers, stop)


class _StopSignals:
    def __init__(self) -> None:
        self.first: int | None = None
        self.insisted = False  # By a second Ctrl-C.
        signal.signal(signal.SIGTERM, self._note)
        signal.signal(signal.SIGINT, self._note)

    def _note(self, number: int, _: FrameType | None) -> None:
        self.insisted |= self.first is not None and number == signal.SIGINT
        self.first = self.first or number


class _Worker:
    def __init__(self, listener: socket.socket, scratch: str) -> None:
        # Forking is safe because this process has no threads and has loaded neither gRPC nor a back end.
        context = (
            multiprocessing.get_context("fork") if sys.platform == "linux" else multiprocessing.get_context("spawn")
        )
        self.reports, theirs = context.Pipe(duplex=False)
        self.process = context.Process(target=_work, args=(listener, theirs, scratch))
        self.process.start()
        theirs.close()
        self.ready = False
        self.failure: CapsserveError | None = None

    def has_ended(self) -> bool:
        """Whether the worker is gone. It also takes in its report: that it is ready, or the error that stopped it."""
        ended = not self.process.is_alive()
        with suppress(EOFError):
            if self.reports.poll():
                report = self.reports.recv()
                self.ready = report == _READY
                self.failure = None if self.ready else report
        return ended


def _keep_running(settings: Settings, workers: list[_Worker], stop: _StopSignals, start: Callable[[], _Worker]) -> None:
    serving = False
    failed_restarts = 0
    while True:
        wait([worker.process.sentinel for worker in workers], _POLL_INTERVAL)
        if stop.first:
            return
        for place, worker in enumerate(workers):
            if not worker.has_ended():
                continue
            code = worker.process.exitcode
            failed_restarts = 0 if worker.ready else failed_restarts + 1
            if not serving or failed_restarts >= _FAILED_RESTARTS:
                raise worker.failure or CapsserveError(f"a worker ended during start-up with exit code {code}")
            cause = str(worker.failure or f"exit code {code}")
            write(log_line("error", "replacing a worker that ended", worker=worker.process.pid, cause=cause))
            workers[place] = start()
        if not serving and all(worker.ready for worker in workers):
            serving = True
            url = f"{'https' if settings.tls_cert else 'http'}://{settings.address(settings.port)}"
            write(log_line("info", "ready", http=url, grpc=settings.address(settings.grpc_port)))


def _stop(settings: Settings, workers: list[_Worker], stop: _StopSignals) -> None:
    for worker in workers:
        if not worker.has_ended() and worker.process.pid:
            # A worker that is still loading ignores SIGINT, and SIGTERM ends it at once.
            os.kill(worker.process.pid, stop.first if stop.first and worker.ready else signal.SIGTERM)
    deadline = time.monotonic() + settings.shutdown_delay + settings.shutdown_timeout + _EXIT_MARGIN
    for worker in workers:
        while worker.process.is_alive() and time.monotonic() < deadline and not stop.insisted:
            worker.process.join(_POLL_INTERVAL)
        worker.process.kill()
        worker.process.join()


def _set_worker_environment(scratch: Path) -> None:
    """Nothing is written outside this folder, so the root file system may be read-only and servers stay apart."""
    (scratch / "metrics").mkdir()
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(scratch / "metrics")
    os.environ["BENTOML_HOME"] = str(scratch / "bentoml")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # Its lines are not JSON, and any bad TLS handshake writes one.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start a thread for each core of the host.


def _work(listener: socket.socket, reports: Connection, scratch: str) -> None:
    def clean_up_and_exit(number: int, _: FrameType | None) -> None:
        parent = multiprocessing.parent_process()
        if parent and parent.pid != os.getppid():
            shutil.rmtree(scratch, ignore_errors=True)
        os._exit(0)

    def report(news: object) -> None:
        with suppress(BrokenPipeError):
            reports.send(news)

    # While the worker serves, it has other handlers. uvicorn ends by putting these back and raising SIGTERM.
    signal.signal(signal.SIGTERM, clean_up_and_exit)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    tempfile.tempdir = scratch  # BentoML makes a folder there, which a killed worker could not remove.
    try:
        from .worker import serve

        serve(load_settings(), listener, lambda: report(_READY))
    except CapsserveError as error:
        report(error)
    except OSError as error:
        report(CapsserveError(f"{error.filename}: {error.strerror}" if error.filename else str(error)))
