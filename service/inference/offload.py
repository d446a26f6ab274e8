"""Run CPU work away from the event loop, within a bound on the memory that it takes at once."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from ..settings import MIB

T = TypeVar("T")

# Work that needs less memory than this has threads of its own, so it never waits behind a photo.
LIGHT_BYTES = 8 * MIB
# Below this, handing work to a thread takes longer than the work.
_TRIVIAL_BYTES = MIB // 2


class Offload:
    def __init__(self, threads: int, memory: int) -> None:
        # Light work mostly holds the GIL, so more threads would only take turns.
        self._light = ThreadPoolExecutor(min(threads, 4), "light")
        self._heavy = ThreadPoolExecutor(threads, "heavy")
        self._memory = self._free = memory
        self._turn = asyncio.Lock()
        self._freed = asyncio.Event()

    async def convert(self, work: Callable[[], T], memory: int) -> T:
        """As `run`, for parsing and formatting, whose time goes with their memory: tiny jobs are done on the spot."""
        return work() if memory < _TRIVIAL_BYTES else await self.run(work, memory)

    async def run(self, work: Callable[[], T], memory: int = 0) -> T:
        """Wait in turn until `memory` bytes are free. Work that needs more than there is runs alone."""
        loop = asyncio.get_running_loop()
        if memory <= LIGHT_BYTES:
            return await loop.run_in_executor(self._light, work)
        memory = min(memory, self._memory)
        async with self._turn:
            while self._free < memory:
                self._freed.clear()
                await self._freed.wait()
            self._free -= memory
        running = self._heavy.submit(work)
        # A thread cannot be interrupted, so its memory comes back when it ends, not when its caller leaves.
        running.add_done_callback(lambda _: loop.call_soon_threadsafe(self._give_back, memory))
        return await asyncio.wrap_future(running)

    def _give_back(self, memory: int) -> None:
        self._free += memory
        self._freed.set()
