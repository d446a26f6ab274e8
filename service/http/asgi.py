"""HTTP requests and responses, straight on ASGI: a framework's layers cost as much as a small model's inference."""

import asyncio
import zlib
from collections.abc import AsyncIterator, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

import orjson
from starlette.types import Receive, Scope, Send

from capsserve.errors import UsageError

from ..errors import Refusal, caller_gone
from ..inference.admission import Admission, Call
from ..inference.offload import Offload

T = TypeVar("T")

_SLOWEST_UPLOAD = 8 * 1024  # Bytes a second. Without a floor, a trickle would hold its memory for ever.
_ANY_ZLIB_HEADER = 32 + zlib.MAX_WBITS


@dataclass
class Response:
    body: bytes
    status: int = 200
    content_type: str = "application/json"
    headers: dict[str, str] = field(default_factory=dict)


def json_response(document: object, status: int = 200) -> Response:
    return Response(orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE), status)


class Request:
    def __init__(self, admission: Admission, offload: Offload, protocol: str, scope: Scope, receive: Receive) -> None:
        self.admission, self.offload = admission, offload
        self.headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        self.call = Call(admission, protocol, self.headers)
        self.query: bytes = scope["query_string"]
        self.path_values: dict[str, str] = {}
        self._receive = receive
        self._length = int(self.headers.get("content-length", 0))
        self._unread = self._length > 0 or "transfer-encoding" in self.headers
        self._awaits_permission = self.headers.get("expect", "").lower() == "100-continue"

    async def body(self) -> bytes:
        """Read within the limits, which count the bytes that arrive, whatever the headers promise."""
        self.admission.check_request_size(self._length)
        encoding = self.headers.get("content-encoding", "identity").lower()
        if encoding not in ("identity", "gzip", "deflate"):
            raise Refusal(
                "unsupported_encoding", f"Content-Encoding {encoding!r} is unknown: use gzip, deflate or none"
            )
        chunks = []
        size = 0
        async for chunk in self._chunks():
            size += len(chunk)
            self.admission.check_request_size(size)
            self.call.hold(len(chunk))
            chunks.append(chunk)
        body = b"".join(chunks)
        if encoding == "identity":
            return body
        inflated = await self.offload.run(lambda: self._inflate(body), 2 * self.admission.limits.max_bytes)
        self.call.hold(max(0, len(inflated) - size))
        return inflated

    async def while_connected(self, work: Coroutine[Any, Any, T]) -> T:
        """Await `work`, and cancel it if the caller hangs up. The body must have been read."""
        current = asyncio.current_task()
        assert current is not None
        gone = False

        async def watch() -> None:
            nonlocal gone
            while (await self._receive())["type"] != "http.disconnect":
                pass
            gone = current.cancel()

        watcher = asyncio.create_task(watch())
        try:
            return await work
        except asyncio.CancelledError:
            if gone and not current.uncancel():
                raise caller_gone() from None
            raise
        finally:
            watcher.cancel()

    async def respond(self, response: Response, send: Send) -> None:
        headers = [
            (b"content-type", response.content_type.encode()),
            (b"content-length", b"%d" % len(response.body)),
            (b"x-content-type-options", b"nosniff"),
            (b"x-request-id", self.call.id.encode()),
            *((name.encode(), value.encode()) for name, value in response.headers.items()),
        ]
        if self._unread or not self.admission.ready:
            headers.append((b"connection", b"close"))
        await send({"type": "http.response.start", "status": response.status, "headers": headers})
        # Closing on a client that is still sending would reset the connection and lose this answer.
        linger = self._unread and not self._awaits_permission and response.status != 408
        await send({"type": "http.response.body", "body": response.body, "more_body": linger})
        if linger:
            with suppress(Refusal, TimeoutError):
                async with asyncio.timeout(self.admission.read_timeout):
                    async for _ in self._chunks():
                        pass
            await send({"type": "http.response.body"})

    async def _chunks(self) -> AsyncIterator[bytes]:
        self._awaits_permission = False
        timeout = self.admission.read_timeout
        loop = asyncio.get_running_loop()
        deadline = loop.time() + timeout
        while self._unread:
            try:
                async with asyncio.timeout_at(deadline):
                    message = await self._receive()
            except TimeoutError:
                raise Refusal("read_timeout", f"the upload stalled or was too slow (limit {timeout:g} s)") from None
            if message["type"] == "http.disconnect":
                self._unread = False
                raise caller_gone()
            self._unread = message.get("more_body", False)
            chunk = message.get("body", b"")
            deadline = min(loop.time() + timeout, deadline + len(chunk) / _SLOWEST_UPLOAD)
            yield chunk

    def _inflate(self, body: bytes) -> bytes:
        inflater = zlib.decompressobj(_ANY_ZLIB_HEADER)
        with suppress(zlib.error):
            inflated = inflater.decompress(body, self.admission.limits.max_bytes + 1)
            self.admission.check_request_size(len(inflated))
            if inflater.eof:
                return inflated
        raise UsageError("the compressed body is cut short or does not match its Content-Encoding")
