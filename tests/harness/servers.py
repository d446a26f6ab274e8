"""Start a server on free loopback ports, and watch it from outside. The service's tests use this too."""

import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from prometheus_client.parser import text_string_to_metric_families

HOST = "127.0.0.1"

_PATIENCE = 240  # Seconds. Only a failure takes this long.
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[bytes]
    port: int
    grpc_port: int
    log: Path

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    @property
    def grpc_address(self) -> str:
        return f"{HOST}:{self.grpc_port}"

    def get(self, path: str) -> bytes:
        with _DIRECT.open(self.url + path, timeout=_PATIENCE) as response:
            body: bytes = response.read()
            return body

    def answers(self, path: str) -> bool:
        try:
            self.get(path)
        except OSError:
            return False
        return True

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the series of `capsserve_<name>` that have these labels."""
        families = text_string_to_metric_families(self.get("/metrics").decode())
        samples = (sample for family in families for sample in family.samples if sample.name == f"capsserve_{name}")
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def processes(self) -> list[psutil.Process]:
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def megabytes(self) -> float:
        """Of all its processes, with pages that they share counted once."""
        return float(sum(process.memory_full_info().pss for process in self.processes())) / 1e6

    def heap_megabytes(self) -> float:
        """Without mapped files, whose share changes as other programs start and end."""
        return float(sum((info := process.memory_info()).rss - info.shared for process in self.processes())) / 1e6


def wait_until(condition: Callable[[], object], interval: float = 0.05) -> None:
    deadline = time.monotonic() + _PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting after {_PATIENCE} s")
        time.sleep(interval)


def free_ports() -> tuple[int, int]:
    with socket.create_server((HOST, 0)) as first, socket.create_server((HOST, 0)) as second:
        return first.getsockname()[1], second.getsockname()[1]


@contextmanager
def run_server(
    command: Sequence[object], ports: tuple[int, int], variables: Mapping[str, object], ready: Callable[[Server], bool]
) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "log"
        private = {"TMPDIR": folder, "BENTOML_HOME": folder, "BENTOML_DO_NOT_TRACK": True, "ORT_DISABLE_TELEMETRY": 1}
        environment = os.environ | {name: str(value) for name, value in {**private, **variables}.items()}
        with log.open("wb") as file:
            process = subprocess.Popen([str(part) for part in command], env=environment, stdout=file, stderr=file)
        server = Server(process, *ports, log)
        try:
            wait_until(lambda: process.poll() is not None or ready(server), interval=0.2)
            if process.poll() is not None:
                raise RuntimeError(f"the server did not start:\n{log.read_text()}")
            yield server
        finally:
            _stop(server)


def run_capsserve(
    *flags: object, prefix: Sequence[object] = (), python: str = sys.executable, **settings: object
) -> AbstractContextManager[Server]:
    """`settings` are named as the variables are, without CAPSSERVE_. `prefix` is a command such as taskset."""
    ports = free_ports()
    command = [*prefix, python, "-P", "-m", "capsserve", "serve", "--port", ports[0], "--grpc-port", ports[1], *flags]
    variables = {f"CAPSSERVE_{name.upper()}": value for name, value in ({"shutdown_delay": 0} | settings).items()}
    return run_server(command, ports, variables, lambda server: '"message":"ready"' in server.log.read_text())


def _stop(server: Server) -> None:
    if server.process.poll() is not None:
        return
    family = server.processes()
    server.process.terminate()
    with suppress(subprocess.TimeoutExpired):
        server.process.wait(30)
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    server.process.wait()
