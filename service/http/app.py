"""The HTTP routes, and what every request passes through: the API key, the error format, metrics and the log."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from capsserve import review

from ..errors import Refusal, as_refusal
from ..inference.admission import Admission
from ..inference.offload import Offload
from ..inference.registry import Registry
from ..monitoring import metrics
from ..settings import Settings
from . import openapi
from . import v1 as http_v1
from . import v2 as http_v2
from .asgi import Request, Response, json_response
from .review import review_pages
from .spreadsheets import write_workbook
from .templates import draft_template

_ASSETS = Path(__file__).parents[1] / "assets"
_REVIEW_ASSETS = Path(review.__file__).with_name("assets")
_PAGE_POLICY = "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
_REFUSAL_HEADERS = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}, 503: {"retry-after": "1"}}
_V2_MODEL_PATH = re.compile(
    r"/v2/models/(?P<model>[^/]+)(?:/versions/(?P<version>[^/]+))?(?P<action>/infer|/ready|/config|/stats)?/?"
)

_Handler = Callable[[Request, Registry], Awaitable[Response]]


@dataclass(frozen=True)
class Route:
    handler: _Handler
    methods: tuple[str, ...] = ("GET", "HEAD")
    needs_key: bool = True


async def _live(request: Request, models: Registry) -> Response:
    return json_response({"live": True})


async def _ready(request: Request, models: Registry) -> Response:
    return json_response({"ready": request.admission.ready}, 200 if request.admission.ready else 503)


async def _metrics(request: Request, models: Registry) -> Response:
    return Response(await request.offload.run(metrics.exposition), content_type=CONTENT_TYPE_PLAIN_0_0_4)


async def _openapi(request: Request, models: Registry) -> Response:
    versions = sorted({version for name in models.names for version in models.versions(name)}, key=int)
    return json_response(openapi.describe_api(models.names, request.admission.has_key, versions))


async def _client_schema(request: Request, models: Registry) -> Response:
    return json_response(openapi.describe_for_bentoml_client())


def _page_file(name: str, content_type: str, folder: Path = _ASSETS) -> Route:
    headers = {"content-security-policy": _PAGE_POLICY, "cache-control": "no-cache"}
    response = Response((folder / name).read_bytes(), 200, f"{content_type}; charset=utf-8", headers)

    async def handler(request: Request, models: Registry) -> Response:
        return response

    return Route(handler, needs_key=False)


ROUTES = {
    "/v1/predict": Route(http_v1.predict, ("POST",)),
    "/v1/template": Route(draft_template, ("POST",)),
    "/v1/review": Route(review_pages, ("POST",)),
    "/v1/workbook": Route(write_workbook, ("POST",)),
    "/v1/models": Route(http_v1.list_models),
    "/v2": Route(http_v2.server_metadata),
    "/v2/health/live": Route(_live, needs_key=False),
    "/v2/health/ready": Route(_ready, needs_key=False),
    "/v2/models/{model}": Route(http_v2.model_metadata),
    "/v2/models/{model}/config": Route(http_v2.model_config),
    "/v2/models/{model}/ready": Route(http_v2.model_ready),
    "/v2/models/{model}/infer": Route(http_v2.infer, ("POST",)),
    "/v2/models/{model}/stats": Route(http_v2.statistics),
    "/v2/models/stats": Route(http_v2.statistics),
    "/v2/repository/index": Route(http_v2.repository_index, ("POST",)),
    "/livez": Route(_live, needs_key=False),
    "/readyz": Route(_ready, needs_key=False),
    "/metrics": Route(_metrics),
    "/openapi.json": Route(_openapi),
    # BentoML's tools look for these three.
    "/healthz": Route(_live, needs_key=False),
    "/docs.json": Route(_openapi),
    "/schema.json": Route(_client_schema),
    "/": _page_file("index.html", "text/html"),
    "/page.css": _page_file("page.css", "text/css"),
    "/docs": _page_file("api.html", "text/html"),
    "/files": _page_file("files.html", "text/html"),
    "/review.css": _page_file("review.css", "text/css", _REVIEW_ASSETS),
    **{f"/{name}": _page_file(name, "text/javascript", _REVIEW_ASSETS) for name in review.SCRIPTS},
    "/form": _page_file("form.html", "text/html"),
    **{f"/{script.name}": _page_file(script.name, "text/javascript") for script in sorted(_ASSETS.glob("*.js"))},
}


def build_http_app(settings: Settings, admission: Admission, models: Registry, offload: Offload) -> ASGIApp:
    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        is_v2 = scope["path"].startswith("/v2")
        request = Request(admission, offload, "http_v2" if is_v2 else "http", scope, receive)
        refusal = None
        try:
            response = await _dispatch(request, models, scope["method"], scope["path"])
        except Exception as error:
            refusal = as_refusal(error, request.call.id)
            response = _error_response(refusal, is_v2, request.call.route)
            refusal.__traceback__ = None  # It would tie the request's memory into a cycle with this frame.
        request.call.finish(str(response.status), refusal)
        await request.respond(response, send)

    if not settings.cors_origins:
        return app
    return CORSMiddleware(
        app,
        allow_origins=settings.cors_origins,
        allow_methods=["GET", "POST"],
        allow_headers=["*"],
        expose_headers=["x-request-id", "retry-after", "inference-header-content-length"],
    )


async def _dispatch(request: Request, models: Registry, method: str, path: str) -> Response:
    is_all_statistics = path.removesuffix("/") == "/v2/models/stats" and not models.versions("stats")
    if not is_all_statistics and (match := _V2_MODEL_PATH.fullmatch(path)):
        request.path_values = match.groupdict("")
        path = "/v2/models/{model}" + request.path_values["action"]
    if path in (
        "/docs/",
        "/files/",
        "/form/",
    ):  # A page's links are relative, so that it works behind a proxy's prefix.
        request.call.route = path[:-1]
        return Response(b"", 308, "text/plain", {"location": f"..{path[:-1]}"})
    path = path.removesuffix("/") or "/"
    route = ROUTES.get(path)
    if route is None:
        raise Refusal("unknown_route", "there is no such route: /docs and /openapi.json list them")
    request.call.route = path
    if method not in route.methods:
        raise Refusal("wrong_method", f"{path} does not take {method}: use {route.methods[0]}")
    if route.needs_key:
        request.admission.authenticate(request.headers)
    return await route.handler(request, models)


def _error_response(refusal: Refusal, is_v2: bool, route: str) -> Response:
    """The v2 protocol wants a string. Elsewhere an error has the form that it has in a prediction."""
    error = str(refusal) if is_v2 else {"code": refusal.code, "message": str(refusal)}
    response = json_response({"error": error}, refusal.http_status)
    response.headers |= _REFUSAL_HEADERS.get(refusal.http_status, {})
    if refusal.code == "wrong_method":
        response.headers["allow"] = ", ".join(ROUTES[route].methods)
    return response
