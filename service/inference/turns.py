"""Take a reading's steps on the worker's threads, in short turns of bounded memory.

Between two turns other requests get their share, and a reading whose caller has left is dropped.
"""

import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial
from typing import Generic

from capsserve.images.notices import PictureError
from capsserve.reading.options import ReadOptions
from capsserve.reading.steps import NetworkCall, Pause, Result, Stepper, Steps
from capsserve.tensors import Outputs

from .admission import Call
from .decoding import PageMemory, is_from_pdf, page_memory
from .offload import LIGHT_BYTES, Offload

_FEW_IMAGES = 32  # Putting the answers for more together takes too long for the event loop.
_TURN = 0.01  # Seconds of small pictures or of a form's fields, after which the thread is given up.


class Turns(Generic[Result]):
    def __init__(self, steps: Steps[Result], options: ReadOptions, offload: Offload, call: Call) -> None:
        self._reading, self._options, self._offload, self._call = Stepper(steps), options, offload, call

    async def complete(self, infer: Callable[[NetworkCall], Awaitable[Outputs]], image_memory: int) -> Result:
        """`image_memory` is what a step takes for each image that a network has answered."""
        reading, offload, options, page = self._reading, self._offload, self._options, PageMemory()
        reading.advance()
        answered = 0
        async with AsyncExitStack() as kept:
            while (step := reading.request) is not None:
                if isinstance(step, NetworkCall):
                    # Where a step does more than decide, it leaves the event loop however few the images are.
                    answered += len(step.images)
                    is_heavy = (
                        answered > _FEW_IMAGES
                        or step.network == "lines"
                        or options.reconstructions
                        or options.uncertainty
                    )
                    advance = partial(reading.advance, await infer(step))
                    await (offload.run if is_heavy else offload.convert)(advance, len(step.images) * image_memory)
                elif step.opening is None:
                    await self._call.decoding(offload.run(self._search_fields, page.kept))
                else:
                    await kept.aclose()
                    page = await self._call.decoding(self._open(step, kept))
        return reading.result

    async def _open(self, pause: Pause, kept: AsyncExitStack) -> PageMemory:
        """Open one large page or several small ones. `kept` holds the memory of a large one."""
        if waits := self._is_pdf(pause):  # It is measured and drawn by another process, which may take seconds.
            memory = await self._offload.run(partial(self._measure, pause), waits=True)
        elif (large := await self._offload.run(self._open_small_pages)) is None:
            return PageMemory()
        else:
            memory = large
        if memory.kept:
            await kept.enter_async_context(self._offload.keeping(memory.kept))
        await self._offload.run(self._reading.advance, memory.opening, waits)
        return memory

    def _open_small_pages(self) -> PageMemory | None:
        """On meeting a large one, stop and return the memory that it needs."""
        deadline = time.perf_counter() + _TURN
        while isinstance(step := self._reading.request, Pause) and step.opening and not self._is_pdf(step):
            if (memory := self._measure(step)).opening > LIGHT_BYTES:
                return memory
            self._reading.advance()
            if time.perf_counter() > deadline:
                break
        return None

    def _is_pdf(self, pause: Pause) -> bool:
        return pause.opening is not None and is_from_pdf(pause.opening)

    def _measure(self, pause: Pause) -> PageMemory:
        assert pause.opening is not None
        try:
            return page_memory(pause.opening, self._options)
        except PictureError as error:
            pause.opening = pause.opening._replace(picture=error)
            return PageMemory()

    def _search_fields(self) -> None:
        deadline = time.perf_counter() + _TURN
        self._reading.advance()
        while isinstance(step := self._reading.request, Pause) and not step.opening and time.perf_counter() < deadline:
            self._reading.advance()
