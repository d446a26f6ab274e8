"""The BentoML service, which `capsserve serve` and `bentoml serve capsserve.service.bento:CapsServe` both run.

BentoML starts, stops and packages it. It declares no API of BentoML's kind, and requests pass by BentoML's HTTP layer,
which would fetch URLs named in uploads, take bodies of any size and add metric series for each unknown path.
"""

from pathlib import Path
from typing import Any

import bentoml
from bentoml._internal.utils.analytics.usage_stats import do_not_track
from starlette.types import Receive, Scope, Send

from capsserve.errors import CapsserveError
from capsserve.model_store import name_in_tag

from .http.openapi import describe_api, describe_for_bentoml_client
from .inference.offload import Offload
from .inference.registry import Registry
from .monitoring.logs import log_line, write
from .monitoring.otel_settings import drop_invalid_settings
from .process.ports import reserve_grpc_port
from .process.runtime import Runtime
from .settings import load_settings, split_name

# BentoML's command line reads this switch, and keeps the answer, before it imports capsserve, which sets it.
do_not_track.cache_clear()

_settings = load_settings()


class _Service(bentoml.Service[Any]):  # type: ignore[misc]
    runtime: Runtime

    def schema(self) -> dict[str, Any]:
        """What a Bento stores of its routes."""
        return describe_for_bentoml_client() | {
            "paths": {path: {"mounted": True} for path in self.openapi_spec["paths"]}
        }

    @property
    def openapi_spec(self) -> Any:
        names = [name or name_in_tag(model) or Path(model).name for name, model in map(split_name, _settings.model)]
        return describe_api(names, has_key=False)

    def to_asgi(self, is_main: bool = True) -> Any:
        for warning in drop_invalid_settings():  # First, since BentoML imports OpenTelemetry too.
            write(log_line("warning", warning))
        lifespan: Any = super().to_asgi(is_main)
        self.runtime = Runtime(_settings)
        http_app = self.runtime.http_app

        async def app(scope: Scope, receive: Receive, send: Send) -> None:
            if scope["type"] == "http":
                await http_app(scope, receive, send)
            elif scope["type"] == "lifespan":
                await lifespan(scope, receive, send)

        return app


def _config() -> dict[str, Any]:
    config = {
        "workers": _settings.workers,
        "http": {"host": _settings.host, "port": _settings.port},
        "extra_ports": [_settings.grpc_port],
        "metrics": {"enabled": False},
    }
    if _settings.tls_cert:
        config["ssl"] = {"enabled": True, "certfile": str(_settings.tls_cert), "keyfile": str(_settings.tls_key)}
    return config


@bentoml.service(name="capsserve", service_class=_Service, **_config())
class CapsServe:
    """Reads handwritten numbers, tables and forms."""

    bento_service: _Service  # BentoML sets this.

    @bentoml.on_deployment  # type: ignore[untyped-decorator]
    def check() -> None:
        """Check the settings, once. `bentoml serve` would restart a worker that cannot start for ever."""
        try:
            reserve_grpc_port(_settings).close()
            Registry(_settings, Offload(1, 0)).unload()
        except CapsserveError as error:
            raise SystemExit(f"error: {error}") from None

    @bentoml.on_startup  # type: ignore[untyped-decorator]
    async def start(self) -> None:
        await self.bento_service.runtime.start()

    @bentoml.on_shutdown  # type: ignore[untyped-decorator]
    async def stop(self) -> None:
        await self.bento_service.runtime.stop()
