"""The gRPC server: the Open Inference Protocol, health checking and reflection."""

import asyncio
import functools
from collections.abc import AsyncIterable, Awaitable, Callable
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2_grpc

from ..errors import Refusal, as_refusal, caller_gone
from ..inference.admission import Admission, Call
from ..inference.offload import Offload
from ..inference.registry import Registry
from ..protocol import v2
from ..protocol.statistics import model_statistics
from ..settings import Settings
from .inference import Context, Streams, answer
from .messages import MESSAGE_GROWTH, POOL, message_class, parse_message

SERVICE = "inference.GRPCInferenceService"

_PROBES = ("ServerLive", "ServerReady")
# A message's size is known only once it has been read, so only so many are read at a time. One that takes longer
# than this, in seconds, gives up its place and reads on, so that stalled callers cannot shut others out.
_READING_PLACE = 1.0

_Method = Callable[[Call, Context], Awaitable[bytes | None]]


class GrpcApp:
    def __init__(self, settings: Settings, admission: Admission, models: Registry, offload: Offload) -> None:
        self._settings, self._admission, self._models, self._offload = settings, admission, models, offload
        self._reading = asyncio.Semaphore(max(1, settings.upload_bytes // settings.max_request_bytes // 2))
        self._health = health.aio.HealthServicer()
        self._server = grpc.aio.server(
            options=[
                ("grpc.max_receive_message_length", settings.max_request_bytes),
                ("grpc.so_reuseport", 1),  # Workers share the port.
                # Otherwise windows grow to megabytes, and every waiting call is buffered that far before it is read.
                ("grpc.http2.bdp_probe", 0),
                # Pings find the callers that vanished without closing their connection.
                ("grpc.keepalive_time_ms", 60_000),
                # A client looks for new replicas only when its connection ends. Calls in flight are not cut.
                ("grpc.max_connection_age_ms", 300_000),
                ("grpc.server_handshake_timeout_ms", int(1000 * settings.read_timeout)),
            ]
        )
        self._server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICE, self._handlers())])
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        reflection_pb2_grpc.add_ServerReflectionServicer_to_server(_Reflection(admission), self._server)  # type: ignore[no-untyped-call]

    async def start(self) -> None:
        settings = self._settings
        address = settings.address(settings.grpc_port)
        if settings.tls_cert and settings.tls_key:
            pair = settings.tls_key.read_bytes(), settings.tls_cert.read_bytes()
            self._server.add_secure_port(address, grpc.ssl_server_credentials([pair]))
        else:
            self._server.add_insecure_port(address)
        await self._health.set(SERVICE, health_pb2.HealthCheckResponse.SERVING)
        await self._server.start()

    async def report_not_serving(self) -> None:
        await self._health.enter_graceful_shutdown()

    async def stop(self, grace: float) -> None:
        await self._server.stop(grace)

    def _handlers(self) -> dict[str, "grpc.RpcMethodHandler[bytes, bytes]"]:
        admission, models = self._admission, self._models
        queries: dict[str, Callable[[Any], Any]] = {
            "ServerLive": lambda _: {"live": True},
            "ServerReady": lambda _: {"ready": admission.ready},
            "ServerMetadata": lambda _: v2.SERVER_METADATA,
            "ModelReady": lambda asked: {"ready": self._model_is_ready(asked.name, asked.version)},
            "ModelMetadata": lambda asked: v2.model_metadata(
                models.get(asked.name, asked.version), models.versions(asked.name)
            ),
            "ModelConfig": lambda asked: {"config": v2.model_config(models.get(asked.name, asked.version))},
            "RepositoryIndex": lambda asked: {"models": v2.repository_index(models, admission.ready, asked.ready)},
            "ModelStatistics": lambda asked: model_statistics(models, asked.name, asked.version),
        }
        methods: dict[str, _Method] = {name: functools.partial(self._query, query) for name, query in queries.items()}
        methods["ModelInfer"] = self._infer
        # On the wire a unary call is a stream of one message. As a stream, it is not read before the key is checked.
        handlers: dict[str, Any] = {
            name: grpc.stream_unary_rpc_method_handler(self._handler(name, each)) for name, each in methods.items()
        }
        streams = Streams(admission, models, self._offload)
        stream = self._handler(Streams.ROUTE, lambda call, context: streams.serve(_headers(context), context))
        return handlers | {Streams.ROUTE: grpc.stream_stream_rpc_method_handler(stream)}

    def _handler(self, name: str, method: _Method) -> Any:
        async def handle(_: object, context: Context) -> bytes | None:
            headers = _headers(context)
            call = Call(self._admission, "grpc", headers)
            call.route = name
            refusal = None
            try:
                if name not in _PROBES:
                    self._admission.authenticate(headers)
                return await method(call, context)
            except asyncio.CancelledError:
                refusal = caller_gone()
                raise
            except Exception as error:
                refusal = as_refusal(error, call.id)
                refusal.__traceback__ = None  # It would tie the request's memory into a cycle with this frame.
            finally:
                call.finish(refusal.grpc_status if refusal else "OK", refusal)
                context.set_trailing_metadata((("x-request-id", call.id),))
            context.set_code(grpc.StatusCode[refusal.grpc_status])
            context.set_details(str(refusal))
            return None if name == Streams.ROUTE else b""

        return handle

    async def _query(self, query: Callable[[Any], Any], call: Call, context: Context) -> bytes:
        message = await self._read(context)

        def respond() -> bytes:
            asked = parse_message(message_class(f"{call.route}Request"), message)
            serialized: bytes = message_class(f"{call.route}Response")(**query(asked)).SerializeToString()
            return serialized

        if call.route == "ModelStatistics":  # It reads every worker's files of metrics.
            return await self._offload.run(respond, MESSAGE_GROWTH * len(message))
        return await self._offload.convert(respond, MESSAGE_GROWTH * len(message))

    async def _infer(self, call: Call, context: Context) -> bytes:
        call.accept()
        return await answer(call, await self._read_in_turn(context), self._models, self._offload)

    async def _read_in_turn(self, context: Context) -> bytes:
        await self._reading.acquire()
        has_place = True

        def leave() -> None:
            nonlocal has_place
            if has_place:
                has_place = False
                self._reading.release()

        timer = asyncio.get_running_loop().call_later(_READING_PLACE, leave)
        try:
            return await self._read(context)
        finally:
            timer.cancel()
            leave()

    async def _read(self, context: Context) -> bytes:
        timeout = self._settings.read_timeout
        try:
            async with asyncio.timeout(timeout):
                message: object = await context.read()
        except TimeoutError:
            raise Refusal("read_timeout", f"the message did not arrive within {timeout:g} s") from None
        if not isinstance(message, bytes):
            raise caller_gone()
        return message

    def _model_is_ready(self, name: str, version: str) -> bool:
        """As with Triton, an unknown model is not ready, rather than an error."""
        try:
            self._models.get(name, version)
        except Refusal:
            return False
        return self._admission.ready


class _Reflection(reflection.aio.ReflectionServicer):
    def __init__(self, admission: Admission) -> None:
        super().__init__([SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME], pool=POOL)
        self._admission = admission

    async def ServerReflectionInfo(self, requests: AsyncIterable[Any], context: Any) -> Any:
        try:
            self._admission.authenticate(_headers(context))
        except Refusal as refusal:
            await context.abort(grpc.StatusCode[refusal.grpc_status], str(refusal))
        responses: Any = super().ServerReflectionInfo(requests, context)  # Its stub takes it for a coroutine.
        async for response in responses:
            yield response


def _headers(context: Context) -> dict[str, str]:
    return {name: value for name, value in context.invocation_metadata() or () if isinstance(value, str)}
