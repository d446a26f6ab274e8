"""capsserve beside plain BentoML and NVIDIA Triton, which serve the stock export of the same weights. Linux only.

python -m benchmarks.serving.compare --model capsnet-mnist --triton-python triton-env/bin/python
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mean

import numpy as np
import orjson
import uvloop

from capsserve.evaluation.mnist_sample import digit_sheet
from capsserve.export.bench.stock import export_stock
from capsserve.images.symbol_inputs import symbol_input
from capsserve.model import Model, find_writing
from capsserve.tensors import Floats
from tests.harness import clients
from tests.harness.servers import HOST, Server, free_ports, run_capsserve, run_server

_CONCURRENCIES = (1, 32)  # In this order: after load, BentoML's batcher holds lone requests back.
_ROUNDS = 3  # The servers take turns, so that a change in the machine's speed falls on all alike.
_WARM_UP = 0.4  # Seconds.
_OURS = "capsserve"
_CLIENTS = {"gRPC": clients.grpc_client, "gRPC stream": clients.grpc_stream_client}


@dataclass
class Case:
    """One server on one protocol, and what was measured there."""

    name: str
    server: Server
    protocol: str
    request: bytes
    rates: list[float] = field(default_factory=list)
    latencies: list[float] = field(default_factory=list)


@dataclass(frozen=True)
class Candidate:
    name: str
    run: AbstractContextManager[Server]
    requests: dict[str, bytes]  # By protocol.


def main() -> None:
    usable = sorted(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="capsnet-mnist")
    parser.add_argument("--triton-python", help="an interpreter with nvidia-pytriton; without it, Triton is left out")
    parser.add_argument("--cores", type=int, default=max(1, len(usable) // 2), help="for each server (default: half)")
    parser.add_argument("--seconds", type=float, default=3, help="for each row of the table")
    arguments = parser.parse_args()

    model = Model(arguments.model, device="cpu", threads=1)
    picture = clients.encode(digit_sheet()[0])
    batch = symbol_input(picture, model.manifest.input_size, model.manifest.preparation, find_writing).inputs
    exact = Model(arguments.model, device="cpu", threads=1, precision="fp32")
    ours, theirs = (each.run(batch)["scores"][0] for each in (model, exact))
    pinned = ["taskset", "--cpu-list", ",".join(map(str, usable[: arguments.cores]))]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as running:
        graph = Path(folder) / "stock.onnx"
        export_stock(model.bundle, graph, half=False)
        os.sched_setaffinity(0, usable[arguments.cores :] or usable)
        candidates = _candidates(model, picture, batch, graph, pinned, arguments.triton_python)
        servers = [(each, running.enter_context(each.run)) for each in candidates]
        print(f"{model.manifest.name} in {model.backend.precision}; cores for each server: {arguments.cores}\n")
        print("| Callers | Server | Protocol | Requests/s | p50 ms | p99 ms | MB | Against the best peer |")
        print("|--:|---|---|--:|--:|--:|--:|--:|")
        for concurrency in _CONCURRENCIES:
            cases = [Case(each.name, server, *way) for each, server in servers for way in each.requests.items()]
            for case in cases * _ROUNDS:
                uvloop.run(
                    _measure(case, concurrency, ours if case.name == _OURS else theirs, arguments.seconds / _ROUNDS)
                )
            _print_rows(cases, concurrency)


def _candidates(
    model: Model, picture: bytes, batch: Floats, graph: Path, pinned: list[str], triton_python: str | None
) -> Iterator[Candidate]:
    name = model.manifest.name
    v2 = {
        **dict.fromkeys(_CLIENTS, clients.v2_grpc(name, batch)),
        "HTTP, v2 binary": clients.v2_binary(name, batch),
        "HTTP, v2 JSON": clients.v2_json(name, batch),
    }
    ours = run_capsserve("--model", model.bundle.folder, "--device", "cpu", prefix=pinned)
    yield Candidate(_OURS, ours, v2 | {"HTTP, /v1 PNG": clients.http_post("/v1/predict", picture)})

    ports = free_ports()
    command = [*pinned, sys.executable, "-m", "bentoml", "serve", f"{__package__}.bentoml_peer:Peer"]
    command += ["--host", HOST, "--port", str(ports[0])]
    run = run_server(command, ports, {"PEER_GRAPH": graph}, lambda server: server.answers("/readyz"))
    body = orjson.dumps({"image": batch}, option=orjson.OPT_SERIALIZE_NUMPY)
    request = clients.http_post("/predict", body, "Content-Type: application/json")
    yield Candidate("BentoML", run, {"HTTP, JSON": request})

    if triton_python:
        ports = free_ports()
        script = [*pinned, triton_python, Path(__file__).with_name("triton_peer.py"), graph, name, *ports]
        run = run_server(script, ports, {}, lambda server: server.answers(f"/v2/models/{name}/ready"))
        yield Candidate("Triton", run, v2)


async def _measure(case: Case, concurrency: int, expected: Floats, seconds: float) -> None:
    async with _CLIENTS.get(case.protocol, clients.http_client)(case.server) as send:
        np.testing.assert_allclose(clients.scores_in(await send(case.request)), expected, atol=1e-4)
        if not case.rates:
            await clients.closed_loop(send, case.request, concurrency, _WARM_UP)
        rate, latencies = await clients.closed_loop(send, case.request, concurrency, seconds)
    case.rates.append(rate)
    case.latencies += latencies


def _print_rows(cases: list[Case], concurrency: int) -> None:
    best = max(mean(case.rates) for case in cases if case.name != _OURS)
    for case in cases:
        rate, (p50, p99) = mean(case.rates), 1000 * np.percentile(case.latencies, [50, 99])
        print(
            f"| {concurrency} | {case.name} | {case.protocol} | {rate:,.0f} | {p50:.1f} | {p99:.1f} "
            f"| {case.server.megabytes():.0f} | {rate / best:.2f}x |"
        )


if __name__ == "__main__":
    main()
