"""What it costs a worker to refuse an oversized request, and what a busy form costs its neighbours.

python -m benchmarks.serving.bounded
"""

import socket
import statistics
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial

import grpc
import httpx
import numpy as np
import psutil

from tests.harness.camera import encode
from tests.harness.clients import http_post
from tests.harness.oversized import busy_form, oversized_messages, oversized_requests
from tests.harness.servers import HOST, Server, run_capsserve

_INFER = "/inference.GRPCInferenceService/ModelInfer"


def processor_seconds(worker: psutil.Process) -> float:
    return float(sum(worker.cpu_times()[:2]))


def cost(server: Server, send: Callable[[], object]) -> str:
    """The worker's processor time, its growth in memory at the peak, and the slowest probe meanwhile."""
    worker = server.processes()[1]
    seconds, memory = processor_seconds(worker), worker.memory_info().rss
    peak, slowest = memory, 0.0
    sending = threading.Thread(target=send)
    sending.start()
    while sending.is_alive():
        peak = max(peak, worker.memory_info().rss)
        slowest = max(slowest, _seconds(partial(server.get, "/livez")))
        time.sleep(0.005)
    return f"{processor_seconds(worker) - seconds:.2f} | {(peak - memory) / 1e6:.0f} | {slowest * 1e3:.0f}"


def refusals(server: Server, http: httpx.Client) -> None:
    def over_grpc(message: bytes) -> None:
        with grpc.insecure_channel(server.grpc_address) as channel, suppress(grpc.RpcError):
            call: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(_INFER)
            call(message)

    print("| Refused request | Processor seconds | Peak MB | Slowest probe, ms |\n|---|---|---|---|")
    for name, make in oversized_requests().items():
        path, headers, body = make()
        print(f"| JSON: {name} | {cost(server, partial(http.post, path, content=body, headers=headers))} |")
    for name, serialize in oversized_messages().items():
        print(f"| gRPC: {name} | {cost(server, partial(over_grpc, serialize()))} |")


def neighbours(server: Server, http: httpx.Client) -> None:
    page = np.full((3000, 4000), 230, np.uint8)
    page[1000:2000, 1950:2050] = 20
    photo = encode(page, quality=90)

    def median() -> float:
        return statistics.median(_seconds(partial(http.post, "/v1/predict", content=photo)) for _ in range(15))

    alone = median()
    with ExitStack() as callers:
        for _ in range(2):
            callers.enter_context(socket.create_connection((HOST, server.port))).sendall(
                http_post("/v1/predict", busy_form())
            )
        beside = median()
    left = processor_seconds(server.processes()[1])
    time.sleep(2)
    print(f"\nA 12-megapixel photo: {alone * 1e3:.0f} ms alone, {beside / alone:.1f}x that beside two busy forms.")
    print(f"Work after their callers hung up: {processor_seconds(server.processes()[1]) - left:.2f} s.")


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def main() -> None:
    with run_capsserve(threads=1) as server, httpx.Client(base_url=server.url, timeout=120, trust_env=False) as http:
        refusals(server, http)
        neighbours(server, http)


if __name__ == "__main__":
    main()
