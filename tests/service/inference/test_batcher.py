"""Batching and the queue, on real sockets, with a model that runs only when the test lets it."""

import asyncio
import socket
import threading
import time
from contextlib import asynccontextmanager
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import uvicorn

from capsserve.bundle.graphs import PAD_MULTIPLE
from capsserve.service.grpc.app import GrpcApp
from capsserve.service.http.app import build_http_app
from capsserve.service.inference.admission import Admission
from capsserve.service.inference.batcher import Batcher, Lanes
from capsserve.service.inference.offload import Offload
from capsserve.service.inference.registry import Registry
from capsserve.service.monitoring.logs import Log
from capsserve.service.settings import Settings
from tests.harness import clients
from tests.harness.servers import HOST, free_ports
from tests.service.support import PATIENCE, SEVEN, as_tensor, written
from tests.support import encode

PICTURE = clients.http_post("/v1/predict", SEVEN)


class Gate:
    """Stands before a model's back end, and notes the size of each batch."""

    def __init__(self, infer):
        self._infer = infer
        self.opened = threading.Event()
        self.batches = []
        self.failure = None

    def __call__(self, batch):
        self.batches.append(len(batch))
        assert self.opened.wait(PATIENCE)
        if self.failure:
            raise self.failure
        return self._infer(batch)


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not condition():
            await asyncio.sleep(0.005)


def blanks(count):
    return clients.v2_binary("digits", np.zeros((count, 1, 28, 28), np.float32))


@asynccontextmanager
async def busy_service(**settings):
    """A service whose model is held up in a first request of one image."""
    log = Log()
    settings = {"grpc_port": free_ports()[0], "device": "cpu", "threads": 1, "access_log": False} | settings
    settings = Settings(**settings)
    admission, offload = Admission(settings, log, None), Offload(settings.worker_threads, settings.pixel_bytes)
    models = Registry(settings, offload)
    admission.ready = True
    model, parts = models.default, (settings, admission, models, offload)
    gate = model.backend.infer = Gate(model.backend.infer)
    grpc_app = GrpcApp(*parts)
    await grpc_app.start()
    listener = socket.create_server((HOST, 0))
    http_server = uvicorn.Server(uvicorn.Config(build_http_app(*parts), lifespan="off", log_config=None))
    serving = asyncio.create_task(http_server.serve([listener]))
    ports = SimpleNamespace(port=listener.getsockname()[1], grpc_address=f"{HOST}:{settings.grpc_port}")
    try:
        async with clients.http_client(ports) as http, clients.grpc_client(ports) as grpc:

            async def enqueue(send, request):
                before = len(model._batchers["symbols"]._jobs)
                task = asyncio.create_task(send(request))
                await until(lambda: len(model._batchers["symbols"]._jobs) > before)
                return task

            first = asyncio.create_task(http(blanks(1)))
            await until(lambda: gate.batches)
            yield SimpleNamespace(
                admission=admission, model=model, gate=gate, http=http, grpc=grpc, enqueue=enqueue, port=ports.port
            )
            await first
    finally:
        gate.opened.set()
        http_server.should_exit = True
        await serving
        await grpc_app.stop(0)
        log.close()


def test_every_protocol_shares_one_batch_and_gets_its_own_answer(load, mnist):
    batch = as_tensor(mnist[0][:3])
    expected = [*load("digits").infer(batch)["scores"], load("digits").predict(SEVEN).scores]

    async def scenario():
        async with busy_service() as service:
            tasks = [
                await service.enqueue(service.grpc, clients.v2_grpc("digits", batch[:1])),
                await service.enqueue(service.http, clients.v2_binary("digits", batch[1:2])),
                await service.enqueue(service.http, clients.v2_json("digits", batch[2:])),
                await service.enqueue(service.http, PICTURE),
            ]
            assert (await service.http(clients.http_post("/v1/predict", SEVEN[:200]))).status == "400"
            service.gate.opened.set()
            np.testing.assert_allclose([clients.scores_in(await task) for task in tasks], expected, atol=1e-4)
            # After the load, a lone request again runs alone: nothing is kept waiting for company.
            assert (await service.http(PICTURE)).ok
            assert service.gate.batches == [1, 4, 1]

    asyncio.run(scenario())


def test_neither_large_nor_small_requests_starve():
    async def scenario():
        async with busy_service(max_batch=8) as service:
            large = await service.enqueue(service.http, blanks(40))
            small = [await service.enqueue(service.http, blanks(1)) for _ in range(12)]
            batcher = service.model._batchers["symbols"]
            batcher._run_batch = spy = Mock(wraps=batcher._run_batch)
            service.gate.opened.set()
            assert all(reply.ok for reply in await asyncio.gather(large, *small))
            taken = [[stop - start for _, start, stop in call.args[0]] for call in spy.call_args_list]
            assert taken[:3] == [[4, 1, 1, 1, 1]] * 3
            assert service.gate.batches == [1, 8, 8, 8, 8, 8, 8, 4]

    asyncio.run(scenario())


def test_a_graph_that_pads_is_given_full_lanes():
    async def scenario():
        async with busy_service(precision="fp32") as service:
            task = await service.enqueue(service.http, blanks(2 * PAD_MULTIPLE + 3))
            service.gate.opened.set()
            assert (await task).ok
            assert service.gate.batches == [1, 2 * PAD_MULTIPLE, 3]

    asyncio.run(scenario())


def test_a_second_lane_starts_when_it_is_full_and_parts_keep_their_order():
    first_may_end, batches = threading.Event(), []

    def run(batch):
        batches.append(batch.tolist())
        assert batch[0] or first_may_end.wait(PATIENCE)
        return {"scores": batch, "poses": batch}

    async def scenario():
        batcher = Batcher(run, 4, Lanes(width=4, count=2), Mock())
        large = asyncio.create_task(batcher.infer(np.arange(10)))
        await until(lambda: len(batches) == 2)
        await asyncio.sleep(0.05)
        assert sorted(batches) == [[0, 1, 2, 3], [4, 5, 6, 7]]
        assert (await batcher.infer(np.array([20, 21])))["scores"].tolist() == [20, 21]
        first_may_end.set()
        assert (await large)["scores"].tolist() == list(range(10))
        assert batches[2:] == [[8, 9, 20, 21]]

    asyncio.run(scenario())


async def busy_turn():
    time.sleep(0.001)
    await asyncio.sleep(0)


def test_requests_that_keep_the_loop_busy_share_a_batch(monkeypatch):
    monkeypatch.setattr("capsserve.service.inference.batcher._LONGEST_GATHERING", 1)
    run = Mock(side_effect=lambda batch: {"scores": batch, "poses": batch})

    async def scenario():
        batcher, tasks = Batcher(run, 64, Lanes(), Mock()), []
        for turn in range(6):
            tasks.append(asyncio.create_task(batcher.infer(np.array([turn]))))
            await busy_turn()
        await asyncio.gather(*tasks)

    asyncio.run(scenario())
    assert [call.args[0].tolist() for call in run.call_args_list] == [[0, 1, 2, 3, 4, 5]]


def test_a_loop_that_never_idles_does_not_hold_a_request_for_ever():
    async def scenario():
        batcher = Batcher(lambda batch: {"scores": batch, "poses": batch}, 64, Lanes(), Mock())
        task = asyncio.create_task(batcher.infer(np.array([7])))
        async with asyncio.timeout(PATIENCE):
            while not task.done():
                await busy_turn()
        return task.result()

    assert asyncio.run(scenario())["scores"].tolist() == [7]


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_work_is_dropped_when_its_caller_has_gone(protocol):
    async def scenario():
        async with busy_service() as service:
            if protocol == "grpc":
                (await service.enqueue(service.grpc, clients.v2_grpc("digits", SEVEN))).cancel()
            else:
                _, writer = await asyncio.open_connection(HOST, service.port)
                writer.write(PICTURE)
                await until(lambda: len(service.model._batchers["symbols"]._jobs) == 2)
                writer.close()
            await until(lambda: service.admission.open_calls == 1)
            staying = await service.enqueue(service.http, blanks(3))
            service.gate.opened.set()
            assert (await staying).ok
            assert service.gate.batches == [1, 3]
        assert service.admission.held_bytes == 0

    asyncio.run(scenario())


def test_a_full_queue_refuses_at_once_and_keeps_room_for_single_images():
    async def scenario():
        async with busy_service(max_queue=8) as service:
            accepted = [await service.enqueue(service.http, blanks(5))]
            assert (await service.http(blanks(2))).status == "429"
            accepted += [await service.enqueue(service.http, PICTURE) for _ in range(2)]
            refused = await service.http(PICTURE)
            assert (refused.status, b"retry-after: 1" in refused.head) == ("429", True)
            assert (await service.grpc(clients.v2_grpc("digits", SEVEN))).status == "RESOURCE_EXHAUSTED"
            service.gate.opened.set()
            assert all(reply.ok for reply in await asyncio.gather(*accepted))
            await until(lambda: not service.admission.open_calls)
            assert (await service.http(blanks(20))).ok  # No retry could ever find more room than an empty queue.

    asyncio.run(scenario())


def test_the_characters_of_a_row_take_places_in_the_queue():
    row = clients.http_post("/v1/predict?digits=row", encode(written("2077" * 3)))

    async def scenario():
        async with busy_service(max_queue=8) as service:
            assert (await service.http(row)).status == "429"
            service.gate.opened.set()
            await until(lambda: not service.admission.open_calls)
            assert (await service.http(row)).ok
            assert service.gate.batches == [1]  # The line reader has a batcher of its own.

    asyncio.run(scenario())


def test_an_answer_cannot_grow_without_bound(monkeypatch):
    monkeypatch.setattr("capsserve.service.inference.served._MAX_ANSWER_MEMORY", 100_000)

    async def scenario():
        async with busy_service() as service:
            service.gate.opened.set()
            row = encode(written("2077"))
            assert (await service.http(clients.http_post("/v1/predict?digits=row", row))).ok
            assert (await service.http(clients.http_post("/v1/predict?digits=row&crop=1", row))).status == "413"

    asyncio.run(scenario())


def test_a_failing_back_end_fails_its_batch_and_no_more(caplog):
    async def scenario():
        async with busy_service() as service:
            task = await service.enqueue(service.http, PICTURE)
            service.gate.failure = RuntimeError("out of device memory")
            service.gate.opened.set()
            reply = await task
            assert reply.status == "500"
            assert b"device memory" not in reply.body
            service.gate.failure = None
            assert (await service.http(PICTURE)).ok

    asyncio.run(scenario())
    assert "out of device memory" in caplog.text
