"""Clients that send ready-made bytes, so that the server is what is measured."""

import asyncio
import io
import re
import struct
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import grpc
import numpy as np
import orjson
from numpy.typing import NDArray
from PIL import Image

from capsserve.service.grpc.messages import message_class
from capsserve.tensors import Floats
from tests.harness.servers import HOST, Server

_CONTENT_LENGTH = re.compile(rb"\ncontent-length: *(\d+)", re.IGNORECASE)


@dataclass(frozen=True)
class Reply:
    status: str  # HTTP's number, or the name of gRPC's code.
    body: bytes
    head: bytes = b""

    @property
    def ok(self) -> bool:
        return self.status in ("200", "OK")


Send = Callable[[bytes], Awaitable[Reply]]


def encode(pixels: NDArray[np.uint8], image_format: str = "PNG", **options: object) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, image_format, **options)
    return file.getvalue()


def http_post(path: str, body: bytes, *headers: str) -> bytes:
    lines = [f"POST {path} HTTP/1.1", f"Host: {HOST}", f"Content-Length: {len(body)}", *headers, "", ""]
    return "\r\n".join(lines).encode() + body


def v2_json(model: str, batch: Floats) -> bytes:
    tensor = {"name": "image", "datatype": "FP32", "shape": batch.shape, "data": batch.ravel()}
    body = orjson.dumps({"inputs": [tensor], "outputs": [{"name": "scores"}]}, option=orjson.OPT_SERIALIZE_NUMPY)
    return http_post(f"/v2/models/{model}/infer", body)


def v2_binary(model: str, batch: Floats) -> bytes:
    tensor = {"name": "image", "datatype": "FP32", "shape": batch.shape}
    head = orjson.dumps(
        {
            "inputs": [tensor | {"parameters": {"binary_data_size": batch.nbytes}}],
            "outputs": [{"name": "scores", "parameters": {"binary_data": True}}],
        }
    )
    length = f"Inference-Header-Content-Length: {len(head)}"
    return http_post(f"/v2/models/{model}/infer", head + batch.tobytes(), length)


def v2_grpc(model: str, content: Floats | bytes) -> bytes:
    """A request for the scores of a tensor or of one file."""
    if isinstance(content, bytes):
        tensor, raw = {"name": "encoded", "datatype": "BYTES", "shape": [1]}, struct.pack("<I", len(content)) + content
    else:
        tensor, raw = {"name": "image", "datatype": "FP32", "shape": list(content.shape)}, content.tobytes()
    request = message_class("ModelInferRequest")(
        model_name=model, inputs=[tensor], outputs=[{"name": "scores"}], raw_input_contents=[raw]
    )
    return bytes(request.SerializeToString())


def scores_in(reply: Reply) -> Floats:
    """The scores of one image, in any server's answer to any of these requests."""
    if reply.status == "OK":
        raw = message_class("ModelInferResponse").FromString(reply.body).raw_output_contents[0]
        return np.frombuffer(raw, np.float32)
    if split := re.search(rb"inference-header-content-length: *(\d+)", reply.head, re.IGNORECASE):
        return np.frombuffer(reply.body[int(split[1]) :], np.float32)
    document = orjson.loads(reply.body)
    if isinstance(document, dict):
        document = document["outputs"][0]["data"] if "outputs" in document else document["predictions"][0]["scores"]
    return np.array(document, np.float32).ravel()


@asynccontextmanager
async def http_client(server: Server) -> AsyncIterator[Send]:
    """Keeps connections alive, and opens one more whenever all are busy."""
    # Taken in turn, so that none idles until the server closes it.
    idle: deque[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = deque()

    async def send(request: bytes) -> Reply:
        reader, writer = idle.popleft() if idle else await asyncio.open_connection(HOST, server.port)
        writer.write(request)
        head = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(_CONTENT_LENGTH.findall(head)[0]))
        if b"connection: close" in head:
            writer.close()
        else:
            idle.append((reader, writer))
        return Reply(head[9:12].decode(), body, head)

    yield send
    for _, writer in idle:
        writer.close()


@asynccontextmanager
async def grpc_client(server: Server) -> AsyncIterator[Send]:
    async with grpc.aio.insecure_channel(server.grpc_address, [("grpc.enable_http_proxy", 0)]) as channel:
        infer: Any = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")

        async def send(request: bytes) -> Reply:
            try:
                return Reply("OK", await infer(request))
            except grpc.aio.AioRpcError as error:
                return Reply(error.code().name, b"")

        yield send


@asynccontextmanager
async def grpc_stream_client(server: Server) -> AsyncIterator[Send]:
    """All callers share one stream, whose answers come in the order of its requests."""
    async with grpc.aio.insecure_channel(server.grpc_address, [("grpc.enable_http_proxy", 0)]) as channel:
        parse = message_class("ModelStreamInferResponse").FromString
        method: Any = channel.stream_stream("/inference.GRPCInferenceService/ModelStreamInfer", None, parse)
        stream, writing, reading = method(), asyncio.Lock(), asyncio.Lock()

        async def send(request: bytes) -> Reply:
            async with writing:
                await stream.write(request)
            async with reading:  # A lock is handed on in the order in which it was asked for.
                answer = await stream.read()
            return Reply(answer.error_message or "OK", answer.infer_response.SerializeToString())

        yield send
        stream.cancel()


async def closed_loop(send: Send, request: bytes, concurrency: int, seconds: float) -> tuple[float, list[float]]:
    """Requests a second, and each one's latency, when every caller sends again as soon as it has its answer."""
    latencies: list[float] = []
    started = time.perf_counter()

    async def caller() -> None:
        while (sent := time.perf_counter()) < started + seconds:
            reply = await send(request)
            if not reply.ok:
                raise RuntimeError(f"the server answered {reply.status}: {reply.body[:200]!r}")
            latencies.append(time.perf_counter() - sent)

    await asyncio.gather(*(caller() for _ in range(concurrency)))
    return len(latencies) / (time.perf_counter() - started), latencies
