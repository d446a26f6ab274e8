"""Answer inference messages, one to a call or many in a stream."""

import asyncio
from collections.abc import Mapping
from functools import partial

import grpc

from ..errors import Refusal, as_refusal, caller_gone
from ..inference.admission import Admission, Call
from ..inference.offload import Offload
from ..inference.registry import Registry
from ..protocol import v2
from .messages import MESSAGE_GROWTH, parse_inference, serialize_answer, serialize_stream_error

Context = grpc.aio.ServicerContext[bytes, bytes]

# A stream may idle, so its reads have no deadline. Their number bounds the memory of half-read messages instead.
MOST_STREAMS = 64
_WINDOW = 128  # Unanswered requests in one stream. Further ones wait with their sender.


async def answer(call: Call, message: bytes, models: Registry, offload: Offload, streamed: bool = False) -> bytes:
    call.hold(len(message))
    request, typed = await offload.convert(
        lambda: parse_inference(models, call, message), MESSAGE_GROWTH * len(message)
    )
    tensors = await v2.infer(call, request, models, offload)
    return await offload.convert(
        lambda: serialize_answer(request, tensors, typed, streamed), len(request.content) * request.model.image_bytes
    )


class Streams:
    """Triton's `ModelStreamInfer`. A stream's requests run side by side, and are answered in their order."""

    ROUTE = "ModelStreamInfer"

    def __init__(self, admission: Admission, models: Registry, offload: Offload) -> None:
        self._admission, self._models, self._offload = admission, models, offload
        self._open = 0

    async def serve(self, headers: Mapping[str, str], context: Context) -> None:
        if self._open >= MOST_STREAMS:
            raise Refusal("overloaded", f"the server has {MOST_STREAMS} streams open: share one, or try again shortly")
        self._open += 1
        try:
            await self._answer_all(headers, context)
        finally:
            self._open -= 1
        self._admission.check_accepting()

    async def _answer_all(self, headers: Mapping[str, str], context: Context) -> None:
        window, previous = asyncio.Semaphore(_WINDOW), None
        async with asyncio.TaskGroup() as tasks:
            while await window.acquire() and isinstance(message := await context.read(), bytes):
                previous = tasks.create_task(self._answer_one(headers, message, previous, context))
                previous.add_done_callback(lambda _: window.release())
                if not self._admission.accepting:
                    return

    async def _answer_one(
        self, headers: Mapping[str, str], message: bytes, previous: asyncio.Task[None] | None, context: Context
    ) -> None:
        call, refusal = Call(self._admission, "grpc", headers), None
        call.route = self.ROUTE
        try:
            try:
                call.accept()
                response = await answer(call, message, self._models, self._offload, streamed=True)
            except Exception as error:
                refusal = as_refusal(error, call.id)
                refusal.__traceback__ = None  # It would tie the request's memory into a cycle with this frame.
                response = await self._offload.convert(partial(serialize_stream_error, message, refusal), len(message))
            del message  # A refused one is not counted against the worker's memory, so it must not wait here.
            if previous:
                await previous
            await context.write(response)
        except (asyncio.CancelledError, grpc.aio.BaseError):
            refusal = caller_gone()
        finally:
            call.finish(refusal.grpc_status if refusal else "OK", refusal)
