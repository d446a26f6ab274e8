"""OpenTelemetry traces, set up by the standard OTEL_* variables.

A request notes when its stages start and end, and its spans are made of those notes once it is answered. So nothing
has to follow it through threads and batches, and without a collector the SDK is not even imported.
"""

import logging
import os
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from capsserve import __version__

_ENDPOINTS = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT"
_PROTOCOLS = "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL"
_MOST_STAGES = 256  # A request of many pages must not push the spans of others out of the exporter's queue.
_FLUSH_SECONDS = 3

_log = logging.getLogger(__name__)


class Stage(NamedTuple):
    name: str
    start: float  # By time.perf_counter.
    end: float


class Tracer:
    def __init__(self, exporters: Iterable[str]) -> None:
        from opentelemetry.sdk.resources import OTELResourceDetector, Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        ours = Resource.create({"service.name": "capsserve", "service.version": __version__})
        self._provider = TracerProvider(resource=ours.merge(OTELResourceDetector().detect()), shutdown_on_exit=False)
        for name in exporters:
            self._provider.add_span_processor(BatchSpanProcessor(_exporter(name)))
        self._tracer = self._provider.get_tracer("capsserve", __version__)

    def record(
        self,
        request: Stage,
        stages: Sequence[Stage],
        headers: Mapping[str, str],
        fields: Mapping[str, Any],
        failed: bool,
    ) -> str:
        """Returns the trace's id."""
        from opentelemetry import propagate, trace

        epoch = time.time_ns() - time.perf_counter_ns()

        def nanoseconds(moment: float) -> int:
            return epoch + round(moment * 1e9)

        attributes = {name: value for name, value in fields.items() if value is not None}
        parent, started = propagate.extract(headers), nanoseconds(request.start)
        span = self._tracer.start_span(request.name, parent, trace.SpanKind.SERVER, attributes, start_time=started)
        inside = trace.set_span_in_context(span)
        for name, start, end in stages[:_MOST_STAGES] if span.is_recording() else ():
            self._tracer.start_span(name, inside, start_time=nanoseconds(start)).end(nanoseconds(end))
        if failed:
            span.set_status(trace.StatusCode.ERROR)
        span.end(nanoseconds(request.end))
        return trace.format_trace_id(span.get_span_context().trace_id)

    def close(self) -> None:
        """A collector that is down does not hold up the shutdown."""
        closing = threading.Thread(target=self._provider.shutdown, daemon=True)
        closing.start()
        closing.join(_FLUSH_SECONDS)


def open_tracer() -> Tracer | None:
    """Call `drop_invalid_settings` first."""
    named = _first_set("OTEL_TRACES_EXPORTER") or ("otlp" if _first_set(*_ENDPOINTS) else "none")
    exporters = set(named.split(",")) - {"none"}
    if not exporters or _first_set("OTEL_SDK_DISABLED").lower() == "true":
        return None
    try:
        return Tracer(exporters)
    except (ValueError, OSError) as error:
        _log.warning("traces are off, because the OTEL_* variables cannot be used: %s", error)
        return None


def _exporter(name: str) -> Any:
    if name == "console":
        from opentelemetry.sdk.trace.export import ConsoleSpanExporter

        return ConsoleSpanExporter()
    if _first_set(*_PROTOCOLS) == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc

        return over_grpc.OTLPSpanExporter()
    from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http

    return over_http.OTLPSpanExporter()


def _first_set(*variables: str) -> str:
    return next(filter(None, (os.environ.get(name, "").strip() for name in variables)), "")
