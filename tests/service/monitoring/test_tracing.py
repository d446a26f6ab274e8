"""Traces, as a collector on loopback receives them over either of OTLP's transports."""

import http.server
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
import tritonclient.grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

from capsserve.service.monitoring.otel_settings import drop_invalid_settings
from capsserve.service.monitoring.tracing import open_tracer
from tests.harness.servers import HOST
from tests.service.support import SEVEN, http_client, log_entries, start_server, triton_infer, wait_until

CALLER = "00f067aa0ba902b7"


@pytest.fixture(params=["http/protobuf", "grpc"])
def collector(request, monkeypatch):
    """The list of exports that it has received."""
    exports = []

    class OverHttp(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            exports.append(trace_service_pb2.ExportTraceServiceRequest.FromString(body))
            self.send_response(200)
            self.end_headers()

    class OverGrpc(trace_service_pb2_grpc.TraceServiceServicer):
        def Export(self, export, context):
            exports.append(export)
            return trace_service_pb2.ExportTraceServiceResponse()

    grpc_server = grpc.server(ThreadPoolExecutor(1))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(OverGrpc(), grpc_server)
    with http.server.HTTPServer((HOST, 0), OverHttp) as http_server:
        port = grpc_server.add_insecure_port(f"{HOST}:0") if request.param == "grpc" else http_server.server_port
        grpc_server.start()
        threading.Thread(target=http_server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://{HOST}:{port}")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", request.param)
        monkeypatch.setenv("OTEL_SERVICE_NAME", "cheques")
        monkeypatch.setenv("no_proxy", HOST)
        yield exports
        http_server.shutdown()
    grpc_server.stop(0)


def traceparent(trace, sampled=True):
    return {"traceparent": f"00-{trace * 32}-{CALLER}-0{int(sampled)}"}


@pytest.mark.slow
def test_a_callers_trace_goes_on_through_decoding_queue_and_inference(collector):
    with start_server() as server, http_client(server) as http:
        http.post("/v1/predict", content=SEVEN, headers=traceparent("a"))
        with tritonclient.grpc.InferenceServerClient(server.grpc_address) as client:
            triton_infer(client, [SEVEN], headers=traceparent("b"))
        http.post("/v1/predict", content=b"text", headers=traceparent("c"))
        http.post("/v1/predict", content=SEVEN, headers=traceparent("d", sampled=False))
        http.get("/livez", headers=traceparent("e"))
        wait_until(lambda: sum("trace_id" in entry for entry in log_entries(server)) == 4)
        assert [each["trace_id"] for each in log_entries(server) if "trace_id" in each] == [t * 32 for t in "abcd"]

    resources = [resource for export in collector for resource in export.resource_spans]  # Flushed by the shutdown.
    assert "cheques" in str(resources[0].resource)
    spans = [span for resource in resources for scope in resource.scope_spans for span in scope.spans]
    roots = {span.trace_id.hex()[0]: span for span in spans if span.parent_span_id.hex() == CALLER}
    assert {trace: root.name for trace, root in roots.items()} == {
        "a": "/v1/predict",
        "b": "ModelInfer",
        "c": "/v1/predict",
    }
    assert [roots[trace].status.code for trace in "abc"] == [0, 0, 2]
    for root in (roots["a"], roots["b"]):
        stages = [span for span in spans if span.parent_span_id == root.span_id]
        assert [span.name for span in stages][:3] == ["decode", "queue", "inference"]
        for span in stages:
            assert (
                root.start_time_unix_nano
                <= span.start_time_unix_nano
                <= span.end_time_unix_nano
                <= root.end_time_unix_nano
            )
        assert "model_sha256" in {attribute.key for attribute in root.attributes}


def test_without_the_variables_there_is_no_trace(server, http):
    http.post("/v1/predict", content=SEVEN, headers=traceparent("f") | {"x-request-id": "untraced"})
    wait_until(lambda: "untraced" in server.log.read_text())
    assert "trace_id" not in server.log.read_text()


def test_warnings_are_counted_by_code(server, http):
    before = server.metric("warnings_total", model="digits", code="low_confidence")
    http.post("/v1/predict?min_confidence=1", content=SEVEN)
    tensor = {"name": "image", "datatype": "FP32", "shape": [2, 1, 1, 1], "data": [1, 1]}
    http.post("/v2/models/digits/infer", json={"inputs": [tensor], "parameters": {"min_confidence": 1}})
    assert server.metric("warnings_total", model="digits", code="low_confidence") == before + 3


@pytest.mark.slow
def test_settings_that_are_not_supported_are_ignored_with_a_warning(collector, monkeypatch):
    settings = {
        "OTEL_TRACES_EXPORTER": "OTLP, console,zipkin",
        "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": "http/json",
        "OTEL_EXPORTER_OTLP_COMPRESSION": "none",
        "OTEL_EXPORTER_OTLP_TIMEOUT": "10s",
        "OTEL_PROPAGATORS": "TraceContext,unheard-of",
        "OTEL_ATTRIBUTE_COUNT_LIMIT": "many",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    with start_server() as server, http_client(server) as http:
        assert http.post("/v1/predict", content=SEVEN, headers=traceparent("a")).status_code == 200
        wait_until(lambda: collector and f'"trace_id": "0x{"a" * 32}"' in server.log.read_text())
        ignored = re.findall(r"'(\S+)' is not supported", server.log.read_text())
    assert sorted(ignored) == ["10s", "http/json", "many", "unheard-of", "zipkin"]


@pytest.mark.parametrize(
    ("settings", "warnings"),
    [
        ({"OTEL_TRACES_EXPORTER": "NONE"}, 0),
        ({"OTEL_TRACES_EXPORTER": "console", "OTEL_BSP_MAX_QUEUE_SIZE": "1"}, 1),
    ],
)
def test_traces_are_off_when_asked_or_when_settings_conflict(settings, warnings, monkeypatch, caplog):
    for name, value in (settings | {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{HOST}:9"}).items():
        monkeypatch.setenv(name, value)
    assert (drop_invalid_settings(), open_tracer()) == ([], None)
    assert caplog.text.count("traces are off") == warnings
