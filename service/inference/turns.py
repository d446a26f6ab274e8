"""Take a reading's steps on the worker's threads, in short turns of bounded memory.

Between two turns other requests get their share, and a reading whose caller has left is dropped.
"""

import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial
from typing import Generic

from capsserve.reading.options import ReadOptions
from capsserve.reading.steps import Pause, Request, Result, Stepper, Steps
from capsserve.tensors import Outputs

from .admission import Call
from .decoding import PageMemory, page_memory
from .offload import LIGHT_BYTES, Offload

_TURN = 0.01  # Seconds of small pictures or of a form's fields, after which the thread is given up.


class Turns(Generic[Result]):
    def __init__(self, steps: Steps[Result], options: ReadOptions, offload: Offload, call: Call) -> None:
        self._reading, self._options, self._offload, self._call = Stepper(steps), options, offload, call

    async def complete(self, infer: Callable[[Request], Awaitable[Outputs]], image_memory: int) -> Result:
        """`image_memory` is what a step takes for each image that a network has answered."""
        reading, offload, options, page = self._reading, self._offload, self._options, PageMemory()
        reading.advance()
        async with AsyncExitStack() as kept:
            while (step := reading.request) is not None:
                if isinstance(step, Request):
                    # Where a step does more than decide, it leaves the event loop however few the images are.
                    is_heavy = step.network == "lines" or options.reconstructions or options.uncertainty
                    advance = partial(reading.advance, await infer(step))
                    await (offload.run if is_heavy else offload.convert)(advance, len(step.images) * image_memory)
                elif step.opening is None:
                    await self._call.decoding(offload.run(self._search_fields, page.kept))
                else:
                    await kept.aclose()
                    if (page := await self._call.decoding(offload.run(self._open_small_pages))).kept:
                        await kept.enter_async_context(offload.keeping(page.kept))
                        await self._call.decoding(offload.run(reading.advance, page.opening))
        return reading.result

    def _open_small_pages(self) -> PageMemory:
        """On meeting a large one, stop and return the memory that it needs."""
        deadline = time.perf_counter() + _TURN
        while isinstance(step := self._reading.request, Pause) and step.opening and time.perf_counter() < deadline:
            if (memory := page_memory(step.opening, self._options)).opening > LIGHT_BYTES:
                return memory
            self._reading.advance()
        return PageMemory()

    def _search_fields(self) -> None:
        deadline = time.perf_counter() + _TURN
        self._reading.advance()
        while isinstance(step := self._reading.request, Pause) and not step.opening and time.perf_counter() < deadline:
            self._reading.advance()
