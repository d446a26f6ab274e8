"""What one core serves of each kind of input, with the default model and 32 callers. Linux only.

python -m benchmarks.serving.sizing DATA [--other PYTHON]    (DATA holds handwriting/ and numbers/)

PYTHON is that of an environment in which another release of capsserve is installed.
"""

import argparse
import base64
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, ExitStack
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson
import uvloop

from benchmarks.reading.data import data_folder
from capsserve.cli.terminal import table
from capsserve.evaluation.mnist_sample import digit_sheet
from tests.harness import clients
from tests.harness.servers import Server, run_capsserve

_CALLERS, _ROUNDS, _FILES = 32, 3, 100
_SAMPLES = Path(__file__).parents[2] / "samples"


class Kind(NamedTuple):
    name: str
    requests: list[bytes]
    client: Callable[[Server], AbstractAsyncContextManager[clients.Send]] = clients.http_client


def _kinds(data: Path) -> Iterator[Kind]:
    """Lightest first, since a server keeps some of the memory that it has used."""

    def files(pattern: str, path: str = "/v1/predict") -> list[bytes]:
        found = sorted(data.glob(pattern))
        return [clients.http_post(path, file.read_bytes()) for file in found[:: max(1, len(found) // _FILES)]]

    tensors = digit_sheet()[:_FILES, None, None] / np.float32(255)
    yield Kind("Tensors, HTTP", [clients.v2_binary("digits", tensor) for tensor in tensors])
    yield Kind("Tensors, gRPC", messages := [clients.v2_grpc("digits", each) for each in tensors], clients.grpc_client)
    yield Kind("Tensors, gRPC stream", messages, clients.grpc_stream_client)
    yield Kind("Canvas drawings", files("handwriting/canvas/*/*"))
    yield Kind("Cheque amounts", files("numbers/cheques/*.png", "/v1/predict?digits=row"))
    form = {
        "image": base64.b64encode((_SAMPLES / "form.png").read_bytes()).decode(),
        "template": orjson.loads((_SAMPLES / "form.json").read_bytes()),
    }
    yield Kind(
        "The sample form", [clients.http_post("/v1/predict", orjson.dumps(form), "Content-Type: application/json")]
    )
    yield Kind("Phone photos", files("handwriting/phone-photos/*/*"))


async def _measure(server: Server, kind: Kind, requests: Iterator[bytes], seconds: float) -> float:
    async with kind.client(server) as send:
        return (await clients.closed_loop(lambda _: send(next(requests)), b"", _CALLERS, seconds))[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=data_folder("handwriting", "numbers"))
    parser.add_argument("--other", metavar="PYTHON")
    parser.add_argument("--seconds", type=float, default=3, help="for each cell of the table")
    arguments = parser.parse_args()
    first, *rest = sorted(os.sched_getaffinity(0))
    rows = []
    with ExitStack() as running:
        servers = [
            running.enter_context(run_capsserve("--device", "cpu", prefix=["taskset", "-c", first], python=python))
            for python in filter(None, [sys.executable, arguments.other])
        ]
        os.sched_setaffinity(0, rest or [first])
        for kind in _kinds(arguments.data):
            # The first release has no streams.
            turns = [(each, cycle(kind.requests)) for each in servers[: 1 if "stream" in kind.name else None]]
            rates = [
                [
                    uvloop.run(_measure(server, kind, requests, arguments.seconds / _ROUNDS))
                    for server, requests in turns
                ]
                for _ in range(_ROUNDS)
            ]
            ours, *others = np.mean(rates, axis=0).tolist()
            other = [f"{rate:,.0f} ({ours / rate:.1f}x), {servers[1].megabytes():.0f} MB" for rate in others] or [""]
            rows.append([kind.name, f"{ours:,.0f}", f"{1e3 / ours:.2f}", f"{servers[0].megabytes():.0f}", *other])
    print(table(["input", "requests/s", "ms", "MB", "other release"], rows))


if __name__ == "__main__":
    main()
