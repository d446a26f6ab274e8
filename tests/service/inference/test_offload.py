import asyncio
import threading

from capsserve.service.inference.offload import LIGHT_BYTES, Offload


def test_heavy_work_waits_for_memory_and_light_work_passes_it():
    started, release = [], threading.Event()

    def heavy(name):
        started.append(name)
        assert release.wait(120)

    async def scenario():
        offload = Offload(threads=4, memory=10 * LIGHT_BYTES)
        first = asyncio.create_task(offload.run(lambda: heavy("first"), 6 * LIGHT_BYTES))
        oversized = asyncio.create_task(offload.run(lambda: heavy("oversized"), 99 * LIGHT_BYTES))
        while not started:
            await asyncio.sleep(0.005)
        first.cancel()  # Its thread runs on, so its memory is still taken.
        assert await offload.run(threading.get_ident) != threading.get_ident()
        await asyncio.sleep(0.05)
        assert started == ["first"]
        release.set()
        await oversized
        assert started == ["first", "oversized"]

    asyncio.run(scenario())
