"""Run CPU work away from the event loop, within a bound on the memory that it takes at once."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import NamedTuple, TypeVar

from ..settings import MIB

T = TypeVar("T")

# Work that needs less memory than this has threads of its own, so it never waits behind a photo.
LIGHT_BYTES = 8 * MIB
# Below this, handing work to a thread takes longer than the work.
_TRIVIAL_BYTES = MIB // 2
_SLOW_PAGES = 8  # This many PDFs may run into their deadline at once before another one waits.


class Offload:
    def __init__(self, threads: int, memory: int) -> None:
        # Light work mostly holds the GIL, so more threads would only take turns.
        self._light = ThreadPoolExecutor(min(threads, 4), "light")
        self._heavy = ThreadPoolExecutor(threads, "heavy")
        self._waiting = ThreadPoolExecutor(threads + _SLOW_PAGES, "waiting")
        self._running = _Pool(memory, threads)
        self._kept = _Pool(memory // 2, memory)

    async def convert(self, work: Callable[[], T], memory: int) -> T:
        """As `run`, for parsing and formatting, whose time goes with their memory: tiny jobs are done on the spot."""
        return work() if memory < _TRIVIAL_BYTES else await self.run(work, memory)

    async def run(self, work: Callable[[], T], memory: int = 0, waits: bool = False) -> T:
        """Wait in turn for a thread and `memory` bytes. Work that needs more than there is runs alone.

        Work that mostly `waits` for another process takes none of the threads that others need.
        """
        loop = asyncio.get_running_loop()
        if memory <= LIGHT_BYTES:
            return await loop.run_in_executor(self._waiting if waits else self._light, work)
        await self._running.take(memory, placed=not waits)
        running = (self._waiting if waits else self._heavy).submit(work)
        # A thread cannot be interrupted, so its memory comes back when it ends, not when its caller leaves.
        running.add_done_callback(lambda _: loop.call_soon_threadsafe(self._running.give_back, memory, not waits))
        return await asyncio.wrap_future(running)

    @asynccontextmanager
    async def keeping(self, memory: int) -> AsyncIterator[None]:
        """Memory that a request keeps between its steps. It is counted apart, so that it never holds up a step."""
        await self._kept.take(memory)
        try:
            yield
        finally:
            self._kept.give_back(memory)


class _Claim(NamedTuple):
    memory: int
    placed: bool  # Whether it takes one of the places too.
    granted: asyncio.Future[None]


class _Pool:
    """Memory for a number of holders. The oldest claim and the smallest take turns, so that neither kind starves."""

    def __init__(self, memory: int, places: int) -> None:
        self._memory, self._places = memory, places
        self._taken = self._holders = self._placed = 0
        self._claims: list[_Claim] = []
        self._oldest_is_next = True

    async def take(self, memory: int, placed: bool = True) -> None:
        claim = _Claim(memory, placed, asyncio.get_running_loop().create_future())
        self._claims.append(claim)
        self._grant()
        try:
            await claim.granted
        except asyncio.CancelledError:
            if claim.granted.cancelled():
                self._grant()
            else:
                self.give_back(memory, placed)
            raise

    def give_back(self, memory: int, placed: bool = True) -> None:
        self._placed -= placed
        self._taken -= memory
        self._holders -= 1
        self._grant()

    def _grant(self) -> None:
        self._claims = [claim for claim in self._claims if not claim.granted.cancelled()]
        while self._claims and self._placed < self._places:
            claim = self._claims[0] if self._oldest_is_next else min(self._claims, key=lambda each: each.memory)
            if self._holders and self._taken + claim.memory > self._memory:
                return
            self._claims.remove(claim)
            self._taken += claim.memory
            self._holders += 1
            self._placed += claim.placed
            self._oldest_is_next = not self._oldest_is_next
            claim.granted.set_result(None)
