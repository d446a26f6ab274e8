"""What one worker's protocols share: the models, the limits, the API key and the record of each request."""

import hmac
import re
import secrets
import time
from collections.abc import Mapping

from capsserve.images.settings import Limits

from ..errors import Refusal
from ..monitoring import metrics
from ..monitoring.logs import Log
from ..settings import Settings
from .loading import load_models
from .offload import Offload
from .served import ServedModel

MODEL_VERSION = "1"

_REQUEST_ID = re.compile(r"[\w.:/=+-]{1,128}", re.ASCII)
# A request this small is not refused for lack of memory, so large uploads cannot shut it out.
_SMALL_REQUEST_BYTES = 2**16


class Engine:
    def __init__(self, settings: Settings, log: Log) -> None:
        self.settings = settings
        self.log = log
        self.limits = Limits(settings.max_request_bytes, int(settings.max_megapixels * 1e6))
        self.offload = Offload(settings.worker_threads, settings.pixel_bytes)
        served = [ServedModel(model, settings, self.offload) for model in load_models(settings)]
        self.models = {model.name: model for model in served}
        self.default_model = served[0]
        self.ready = False
        self.accepting = True
        self.open_calls = 0
        self.held_bytes = 0

    def model(self, name: str, version: str = "") -> ServedModel:
        """A request only picks among the loaded models: its name is never a path."""
        if name not in self.models:
            raise Refusal("unknown_model", f"unknown model {name!r}: this server has {', '.join(self.models)}")
        if version not in ("", MODEL_VERSION):
            raise Refusal("unknown_model", f"model {name} has no version {version!r}: its version is {MODEL_VERSION}")
        return self.models[name]

    def authenticate(self, headers: Mapping[str, str]) -> None:
        if self.settings.api_key is None:
            return
        scheme, _, token = headers.get("authorization", "").partition(" ")
        offers = [token.strip() if scheme.lower() == "bearer" else "", headers.get("x-api-key", "")]
        key = self.settings.api_key.get_secret_value().encode()
        if not any(hmac.compare_digest(offer.encode(errors="replace"), key) for offer in offers):
            raise Refusal("unauthenticated", "the API key is missing or wrong: send 'Authorization: Bearer KEY'")

    def check_image_count(self, images: int) -> None:
        if images > self.settings.max_images:
            limit = self.settings.max_images
            raise Refusal("too_many_images", f"the request holds more than {limit} images: split it")

    def check_request_size(self, size: int) -> None:
        if size > self.limits.max_bytes:
            limit = self.settings.max_request_mib
            raise Refusal("request_too_large", f"the request is over the limit of {limit:g} MiB: split it or shrink it")


class Call:
    """One request, from its headers to its line in the log."""

    def __init__(self, engine: Engine, protocol: str, headers: Mapping[str, str]) -> None:
        self.protocol = protocol
        self.route = ""  # Our name for it, never the path that was sent.
        self.model = ""
        self.images = 0
        self._engine = engine
        self._started = time.perf_counter()
        self._accepted = False
        self._held_bytes = 0
        given = headers.get("x-request-id", "")
        self._has_own_id = bool(_REQUEST_ID.fullmatch(given))
        self.id = given if self._has_own_id else secrets.token_hex(8)

    def adopt_id(self, given: str) -> None:
        """Use the id in a v2 request, unless a header gave one."""
        if not self._has_own_id and _REQUEST_ID.fullmatch(given):
            self.id = given

    def accept(self) -> None:
        """Take on an inference request, which a shutdown will wait for."""
        if not self._engine.accepting:
            raise Refusal("shutting_down", "the server is shutting down: try again")
        self._accepted = True
        self._engine.open_calls += 1

    def hold(self, size: int) -> None:
        """Count bytes of the request's content against the worker's memory, until the request ends."""
        engine = self._engine
        if self._held_bytes + size > _SMALL_REQUEST_BYTES and engine.held_bytes + size > engine.settings.upload_bytes:
            raise Refusal("overloaded", "the server has no memory free for this request: try again shortly")
        self._change_held(size)

    def finish(self, status: str, refusal: Refusal | None) -> None:
        engine = self._engine
        if self._accepted:
            engine.open_calls -= 1
            self._change_held(-self._held_bytes)
        elif refusal is None:
            return  # Probes and scrapes would drown the rest.
        seconds = time.perf_counter() - self._started
        metrics.count_request(self.model, self.protocol, status, seconds)
        if engine.settings.access_log:
            engine.log.info(
                "request",
                request_id=self.id,
                protocol=self.protocol,
                route=self.route,
                model=self.model,
                images=self.images,
                status=status,
                error=refusal and refusal.code,
                ms=round(1000 * seconds, 2),
            )

    def _change_held(self, size: int) -> None:
        self._held_bytes += size
        self._engine.held_bytes += size
        metrics.upload_bytes.set(self._engine.held_bytes)
