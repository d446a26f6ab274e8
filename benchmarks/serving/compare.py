"""capsserve beside plain BentoML and NVIDIA Triton, which serve the stock export of the same weights. Linux only.

python -m benchmarks.serving.compare --model capsnet-mnist --triton-python triton-env/bin/python
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import orjson
import uvloop

from capsserve.export.samples import digit_sheet
from capsserve.export.stock import export_stock
from capsserve.model import Model, prepare_picture
from capsserve.options import ReadOptions
from capsserve.tensors import Floats

from . import clients
from .servers import HOST, Server, free_ports, run_capsserve, run_server

_CONCURRENCIES = (1, 32)  # In this order: after load, BentoML's batcher holds lone requests back.
_OURS = "capsserve"
_GRPC = "gRPC"


@dataclass(frozen=True)
class Result:
    server: str
    protocol: str
    concurrency: int
    rate: float
    p50: float
    p99: float
    megabytes: float


@dataclass(frozen=True)
class Contender:
    name: str
    run: AbstractContextManager[Server]
    requests: dict[str, bytes]  # By protocol.


def main() -> None:
    usable = sorted(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="capsnet-mnist")
    parser.add_argument("--triton-python", help="an interpreter with nvidia-pytriton; without it, Triton is left out")
    parser.add_argument("--cores", type=int, default=max(1, len(usable) // 2), help="for each server (default: half)")
    parser.add_argument("--seconds", type=float, default=3, help="for each measurement")
    arguments = parser.parse_args()

    model = Model(arguments.model, device="cpu", threads=1)
    picture = clients.encode(digit_sheet()[0])
    batch = prepare_picture(picture, model.manifest, ReadOptions()).inputs
    expected = model.run(batch)["scores"][0]
    pinned = ["taskset", "--cpu-list", ",".join(map(str, usable[: arguments.cores]))]
    results: list[Result] = []
    with tempfile.TemporaryDirectory() as folder:
        graph = Path(folder) / "stock.onnx"
        export_stock(model.bundle, graph, half=False)
        os.sched_setaffinity(0, usable[arguments.cores :] or usable)
        for contender in _contenders(model, picture, batch, graph, pinned, arguments.triton_python):
            print(f"measuring {contender.name}", file=sys.stderr)
            with contender.run as server:
                results += uvloop.run(_measure(contender, server, expected, arguments.seconds))
    print(f"{model.manifest.name}; cores for each server: {arguments.cores}\n")
    _print_table(results)


def _contenders(
    model: Model, picture: bytes, batch: Floats, graph: Path, pinned: list[str], triton_python: str | None
) -> Iterator[Contender]:
    name = model.manifest.name
    v2 = {
        _GRPC: clients.v2_grpc(name, batch),
        "HTTP, v2 binary": clients.v2_binary(name, batch),
        "HTTP, v2 JSON": clients.v2_json(name, batch),
    }
    ours = run_capsserve("--model", model.bundle.folder, "--device", "cpu", prefix=pinned)
    yield Contender(_OURS, ours, v2 | {"HTTP, /v1 PNG": clients.http_post("/v1/predict", picture)})

    ports = free_ports()
    command = [*pinned, sys.executable, "-m", "bentoml", "serve", f"{__package__}.bentoml_peer:Peer"]
    command += ["--host", HOST, "--port", str(ports[0])]
    run = run_server(command, ports, {"PEER_GRAPH": graph}, lambda server: server.answers("/readyz"))
    body = orjson.dumps({"image": batch}, option=orjson.OPT_SERIALIZE_NUMPY)
    request = clients.http_post("/predict", body, "Content-Type: application/json")
    yield Contender("BentoML", run, {"HTTP, JSON": request})

    if triton_python:
        ports = free_ports()
        script = [*pinned, triton_python, Path(__file__).with_name("triton_peer.py"), graph, name, *ports]
        run = run_server(script, ports, {}, lambda server: server.answers(f"/v2/models/{name}/ready"))
        yield Contender("Triton", run, v2)


async def _measure(contender: Contender, server: Server, expected: Floats, seconds: float) -> list[Result]:
    results = []
    for concurrency in _CONCURRENCIES:
        for protocol, request in contender.requests.items():
            async with (clients.grpc_client if protocol == _GRPC else clients.http_client)(server) as send:
                np.testing.assert_allclose(clients.scores_in(await send(request)), expected, atol=1e-4)
                await clients.closed_loop(send, request, concurrency, seconds / 4)
                rate, latencies = await clients.closed_loop(send, request, concurrency, seconds)
            p50, p99 = 1000 * np.percentile(latencies, [50, 99])
            results.append(Result(contender.name, protocol, concurrency, rate, p50, p99, server.megabytes()))
    return results


def _print_table(results: list[Result]) -> None:
    print("| Callers | Server | Protocol | Requests/s | p50 ms | p99 ms | MB | Against the best peer |")
    print("|--:|---|---|--:|--:|--:|--:|--:|")
    for concurrency in _CONCURRENCIES:
        rows = [row for row in results if row.concurrency == concurrency]
        best = max(row.rate for row in rows if row.server != _OURS)
        for row in rows:
            print(
                f"| {concurrency} | {row.server} | {row.protocol} | {row.rate:,.0f} | {row.p50:.1f} | {row.p99:.1f} "
                f"| {row.megabytes:.0f} | {row.rate / best:.2f}x |"
            )


if __name__ == "__main__":
    main()
