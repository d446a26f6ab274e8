"""Put a started server through faults, and exit with 1 unless it stands them all. Linux only.

python -m benchmarks.serving.faults [NAME...]
"""

import argparse
import asyncio
import re
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
import uvloop

import capsserve
from capsserve.evaluation.mnist_sample import digit_sheet
from tests.harness import clients
from tests.harness.clients import Send
from tests.harness.servers import HOST, Server, run_capsserve, wait_until

Verdict = tuple[bool, str]  # Whether the server stood the fault, and what was seen.

_FLAT = 1.05  # The most that memory may grow, as a ratio, after it has settled.
_PREDICT = "/v1/predict"


async def bad_images() -> Verdict:
    """One bad image in ten, from 64 callers on both protocols."""
    good = [clients.encode(digit) for digit in digit_sheet()[:450]]
    expected = {file: each.scores for file, each in zip(good, capsserve.load().predict(good), strict=True)}
    bad = [good[0][:100], b"not an image", b"", good[1][:60] + bytes(200)]
    files = (bad[index // 10 % 4] if index % 10 == 9 else good[index % len(good)] for index in range(3000))
    seen: Counter[str] = Counter()

    async def caller(send: Send, wrap: Callable[[bytes], bytes]) -> None:
        for file in files:
            reply = await send(wrap(file))
            if scores := expected.get(file):
                right = reply.ok and np.allclose(clients.scores_in(reply), scores, atol=1e-4)
                seen["right" if right else "wrong"] += 1
            else:
                seen["refused" if reply.status in ("400", "INVALID_ARGUMENT") else "wrong"] += 1

    with run_capsserve() as server:
        async with clients.http_client(server) as http, clients.grpc_client(server) as grpc:
            await asyncio.gather(*(caller(*way) for way in [(http, _as_post), (grpc, _as_call)] * 32))
    return not seen["wrong"], f"{seen['right']} good ones right, {seen['refused']} bad refused, {seen['wrong']} wrong"


async def overload() -> Verdict:
    """Requests of 32 images arrive at ten times the rate at which they are answered."""
    request = clients.v2_binary("capsnet-mnist", (digit_sheet()[:32, None] / 255).astype(np.float32))
    seen: Counter[str] = Counter()

    async def ask(send: Send) -> None:
        reply = await send(request)
        seen[reply.status if reply.ok or b"retry-after" in reply.head else "other"] += 1

    with run_capsserve("--model", "capsnet-mnist") as server:
        async with clients.http_client(server) as send, asyncio.TaskGroup() as group:
            capacity, _ = await clients.closed_loop(send, request, 4, 2)
            sizes, sent, started = [], 0, time.perf_counter()
            for stop in (4, 12):
                while (elapsed := time.perf_counter() - started) < stop:
                    while sent < 10 * capacity * elapsed:
                        group.create_task(ask(send))
                        sent += 1
                    await asyncio.sleep(0.005)
                sizes.append(server.heap_megabytes())
    passed = set(seen) == {"200", "429"} and sizes[1] < _FLAT * sizes[0]
    return passed, f"statuses {dict(seen)}; {sizes[0]:.0f} MB after 4 s and {sizes[1]:.0f} MB after 12 s"


async def large_photos() -> Verdict:
    """32 photos of 48 megapixels at once, in each of three forms. A caller who gets 429 tries again."""
    digit = digit_sheet()[0]
    page = np.full((6000, 8000), 220, np.uint8)
    page[1500:4500, 2500:5500] -= cv2.resize(digit, (3000, 3000)) // 4 * 3
    clean = np.dstack([page] * 3)
    grainy = clean + np.random.default_rng(0).integers(0, 12, (*page.shape, 1), np.uint8)
    jpeg, png = clients.encode(grainy, "JPEG", quality=92), clients.encode(clean, compress_level=1)
    expected = capsserve.load().predict(clients.encode(digit)).digits[0]
    seen: Counter[str] = Counter()

    async def ask(send: Send, request: bytes) -> None:
        while (reply := await send(request)).status in ("429", "RESOURCE_EXHAUSTED"):
            seen["retries"] += 1
            await asyncio.sleep(1)
        seen["right" if reply.ok and clients.scores_in(reply).argmax() == expected else "wrong"] += 1

    with run_capsserve() as server:
        async with clients.http_client(server) as http, clients.grpc_client(server) as grpc:
            for send, request in [(http, _as_post(jpeg)), (grpc, _as_call(jpeg)), (http, _as_post(png))]:
                await asyncio.gather(*(ask(send, request) for _ in range(32)))
        peak = _peak_megabytes(server)
    return not seen["wrong"] and peak < 2000, f"{dict(seen)}; JPEGs of {len(jpeg) / 1e6:.0f} MB; peak {peak:.0f} MB"


async def slow_clients() -> Verdict:
    """Clients that stall in the headers or the body, or hang up on work that they queued."""
    picture = _as_post(clients.encode(digit_sheet()[0]))
    upload, work = _as_post(bytes(2**20)), clients.v2_binary("digits", np.zeros((256, 1, 28, 28), np.float32))
    with run_capsserve(read_timeout=3) as server:
        stalled = [await _open_and_send(server, start) for start in [b"", upload[:20], upload[: 2**19]] * 100]
        for _ in range(50):
            (await _open_and_send(server, work))[1].close()
        async with clients.http_client(server) as send:
            meanwhile = await send(picture)
        endings = await asyncio.wait_for(asyncio.gather(*(reader.read() for reader, _ in stalled)), 120)
        wait_until(lambda: server.metric("upload_bytes") == server.metric("queue_depth_images") == 0)
        ran = server.metric("batch_size_images_sum") - 1
    timed_out = sum(ending.startswith(b"HTTP/1.1 408") for ending in endings)
    return meanwhile.ok and timed_out == 100 and ran < 50 * 256, (
        f"{len(endings)} stalled connections closed, {timed_out} with 408; {ran:.0f} of {50 * 256} abandoned images "
        f"ran; a good request got {meanwhile.status}; queue and upload memory back at 0"
    )


async def long_run() -> Verdict:
    """100,000 requests of every kind, bad ones among them."""
    picture, batch = clients.encode(digit_sheet()[0]), (digit_sheet()[:1, None] / 255).astype(np.float32)
    seen: Counter[str] = Counter()

    async def caller(turns: Iterator[tuple[Send, bytes]]) -> None:
        for send, request in turns:
            seen[(await send(request)).status] += 1

    with run_capsserve() as server:
        async with clients.http_client(server) as http, clients.grpc_client(server) as grpc:
            posts = [_as_post(picture), _as_post(picture[:100]), clients.v2_binary("digits", batch)]
            calls = [_as_call(picture[:100]), clients.v2_grpc("digits", batch)]
            mix = [(http, post) for post in posts] + [(grpc, call) for call in calls]
            sizes = []
            for count in (10_000, 90_000):
                turns = iter(mix * (count // len(mix)))
                await asyncio.gather(*(caller(turns) for _ in range(32)))
                sizes.append(server.heap_megabytes())
    passed = seen["200"] + seen["OK"] == 60_000 and sizes[1] < _FLAT * sizes[0]
    return passed, f"statuses {dict(seen)}; {sizes[0]:.0f} MB after 10,000 and {sizes[1]:.0f} MB at the end"


FAULTS = {fault.__name__: fault for fault in (bad_images, overload, large_photos, slow_clients, long_run)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(FAULTS)} (default: all)")
    names = parser.parse_args().names or FAULTS
    if unknown := [name for name in names if name not in FAULTS]:
        parser.error(f"unknown fault {unknown[0]!r}: choose from {', '.join(FAULTS)}")
    failed = False
    for name in names:
        passed, report = uvloop.run(FAULTS[name]())
        print(f"{'ok' if passed else 'FAILED'} {name}: {report}", flush=True)
        failed |= not passed
    return int(failed)


def _as_post(file: bytes) -> bytes:
    return clients.http_post(_PREDICT, file)


def _as_call(file: bytes) -> bytes:
    return clients.v2_grpc("digits", file)


async def _open_and_send(server: Server, start: bytes) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    reader, writer = await asyncio.open_connection(HOST, server.port)
    writer.write(start)
    await writer.drain()
    return reader, writer


def _peak_megabytes(server: Server) -> float:
    """The kernel's own high-water marks, which sampling could miss."""
    statuses = (Path(f"/proc/{process.pid}/status").read_text() for process in server.processes())
    return sum(int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) for status in statuses) * 1024 / 1e6


if __name__ == "__main__":
    sys.exit(main())
