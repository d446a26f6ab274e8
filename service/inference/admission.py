"""Which requests a worker takes on, over either protocol, and the record of each."""

import hmac
import re
import secrets
import time
from collections.abc import Awaitable, Mapping
from typing import TypeVar

from capsserve.images.settings import Limits

from ..errors import Refusal
from ..monitoring import metrics
from ..monitoring.logs import Log
from ..monitoring.metrics import ModelMetrics
from ..monitoring.tracing import Stage, Tracer
from ..settings import Settings

T = TypeVar("T")

_REQUEST_ID = re.compile(r"[\w.:/=+-]{1,128}", re.ASCII)
# A request this small is not refused for lack of memory, so large uploads cannot shut it out.
_SMALL_REQUEST_BYTES = 2**16


class Admission:
    """One worker's limits and API key, and its count of the requests that it has taken on."""

    def __init__(self, settings: Settings, log: Log, tracer: Tracer | None) -> None:
        self._settings, self._log, self.tracer = settings, log, tracer
        self.max_images = settings.max_images
        self.limits = Limits(settings.max_request_bytes, int(settings.max_megapixels * 1e6))
        self.read_timeout = settings.read_timeout
        self.has_key = settings.api_key is not None
        self.ready = False
        self.accepting = True
        self.open_calls = 0
        self.held_bytes = 0

    def authenticate(self, headers: Mapping[str, str]) -> None:
        if self._settings.api_key is None:
            return
        scheme, _, token = headers.get("authorization", "").partition(" ")
        offers = [token.strip() if scheme.lower() == "bearer" else "", headers.get("x-api-key", "")]
        key = self._settings.api_key.get_secret_value().encode()
        if not any(hmac.compare_digest(offer.encode(errors="replace"), key) for offer in offers):
            raise Refusal("unauthenticated", "the API key is missing or wrong: send 'Authorization: Bearer KEY'")

    def check_accepting(self) -> None:
        if not self.accepting:
            raise Refusal("shutting_down", "the server is shutting down: try again")

    def check_image_count(self, images: int) -> None:
        if images > self._settings.max_images:
            limit = self._settings.max_images
            raise Refusal("too_many_images", f"the request holds more than {limit} images: split it")

    def check_request_size(self, size: int) -> None:
        if size > self.limits.max_bytes:
            limit = self._settings.max_request_mib
            raise Refusal("request_too_large", f"the request is over the limit of {limit:g} MiB: split it or shrink it")

    def has_memory_for(self, size: int) -> bool:
        return self.held_bytes + size <= self._settings.upload_bytes

    def log_request(self, **fields: object) -> None:
        if self._settings.access_log:
            self._log.info("request", **fields)


class Call:
    """One request, from its headers to its line in the log."""

    def __init__(self, admission: Admission, protocol: str, headers: Mapping[str, str]) -> None:
        self.protocol = protocol
        self.route = ""  # Our name for it, never the path that was sent.
        self.stages: list[Stage] = []
        self._identity: Mapping[str, str] = {"model": ""}
        self._metrics: ModelMetrics | None = None
        self._headers = headers
        self.images = 0
        self.admission = admission
        self._started = time.perf_counter()
        self._accepted = False
        self._held_bytes = 0
        given = headers.get("x-request-id", "")
        self._has_own_id = bool(_REQUEST_ID.fullmatch(given))
        self.id = given if self._has_own_id else secrets.token_hex(8)

    def use(self, identity: Mapping[str, str], model_metrics: ModelMetrics) -> None:
        """Note which version of which model answers."""
        self._identity, self._metrics = identity, model_metrics

    async def decoding(self, work: Awaitable[T]) -> T:
        started = time.perf_counter()
        try:
            return await work
        finally:
            self.stages.append(Stage("decode", started, time.perf_counter()))

    def adopt_id(self, given: str) -> None:
        """Use the id in a v2 request, unless a header gave one."""
        if not self._has_own_id and _REQUEST_ID.fullmatch(given):
            self.id = given

    def accept(self) -> None:
        """Take on an inference request, which a shutdown will wait for."""
        self.admission.check_accepting()
        self._accepted = True
        self.admission.open_calls += 1

    def hold(self, size: int) -> None:
        """Count bytes of the request's content against the worker's memory, until the request ends."""
        if self._held_bytes + size > _SMALL_REQUEST_BYTES and not self.admission.has_memory_for(size):
            raise Refusal("overloaded", "the server has no memory free for this request: try again shortly")
        self._change_held(size)

    def finish(self, status: str, refusal: Refusal | None) -> None:
        if self._held_bytes:
            self._change_held(-self._held_bytes)
        if self._accepted:
            self.admission.open_calls -= 1
        elif refusal is None:
            return  # Probes and scrapes would drown the rest.
        ended = time.perf_counter()
        seconds = ended - self._started
        metrics.count_request(self._identity["model"], self.protocol, status, seconds)
        if self._metrics:
            self._metrics.count_call(self.images, seconds, self.stages, refusal is not None)
        fields = {
            "request_id": self.id,
            "protocol": self.protocol,
            "route": self.route,
            **self._identity,
            "images": self.images,
            "status": status,
            "error": refusal and refusal.code,
        }
        if tracer := self.admission.tracer:
            whole = Stage(self.route or "unknown route", self._started, ended)
            fields["trace_id"] = tracer.record(whole, self.stages, self._headers, fields, refusal is not None)
        self.admission.log_request(**fields, ms=round(1000 * seconds, 2))

    def _change_held(self, size: int) -> None:
        self._held_bytes += size
        self.admission.held_bytes += size
        metrics.upload_bytes.set(self.admission.held_bytes)
