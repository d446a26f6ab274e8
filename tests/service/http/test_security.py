import ipaddress
import ssl
from datetime import UTC, datetime, timedelta

import grpc
import httpx
import pytest
import tritonclient.grpc
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc
from tritonclient.utils import InferenceServerException

from capsserve.service.http.app import ROUTES
from tests.service.support import (
    SEVEN,
    assert_refused,
    http_client,
    log_entries,
    only_prediction,
    start_server,
    triton_infer,
    wait_until,
)

KEY = "the-test-key"
ORIGIN = "https://forms.example"
PREFLIGHT = {"access-control-request-method": "POST", "access-control-request-headers": "authorization"}


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """One PEM file with a certificate for loopback and its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=capsserve test")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    signed = builder.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    path = tmp_path_factory.mktemp("tls") / "both.pem"
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(signed.public_bytes(pem) + private)
    return path


@pytest.fixture(scope="module")
def secured(certificate):
    with start_server(api_key=f"{KEY}\n", tls_cert=certificate, tls_key=certificate, cors_origins=ORIGIN) as server:
        yield server


@pytest.fixture
def https(secured, certificate):
    context = ssl.create_default_context(cafile=certificate)
    with http_client(secured, base_url=secured.url.replace("http", "https"), verify=context) as client:
        yield client


@pytest.mark.parametrize("headers", [{"authorization": f"Bearer {KEY}"}, {"x-api-key": KEY}])
def test_the_key_opens_both_ports(secured, certificate, https, headers):
    assert only_prediction(https.post("/v1/predict", content=SEVEN, headers=headers))["digits"] == [7]
    with tritonclient.grpc.InferenceServerClient(secured.grpc_address, ssl=True, root_certificates=certificate) as each:
        assert triton_infer(each, [SEVEN], headers=headers).as_numpy("digits").tolist() == [[7, -1]]


@pytest.mark.parametrize("headers", [{}, {"x-api-key": KEY[:-1]}, {"authorization": KEY}, {"x-api-key": b"\xf6"}])
def test_http_needs_the_key(https, headers):
    response = https.post("/v1/predict", content=SEVEN, headers=headers)
    assert_refused(response, 401, "unauthenticated", "Bearer")
    assert response.headers["www-authenticate"] == "Bearer"


def test_only_probes_and_the_page_are_open(https):
    statuses = {
        path: https.request(route.methods[0], path.format(model="digits")).status_code for path, route in ROUTES.items()
    }
    assert {path for path, status in statuses.items() if status != 401} == {
        *("/livez", "/readyz", "/healthz", "/v2/health/live", "/v2/health/ready"),
        *("/", "/page.css", "/page.js", "/pad.js", "/common.js", "/form", "/form.js", "/sheet.js", "/docs", "/api.js"),
        *("/files", "/files.js", "/store.js", "/page-view.js", "/reading.js", "/workbook.js", "/templates.js"),
        *(
            "/draft.js",
            "/region-form.js",
            "/review.css",
            "/review.js",
            "/values.js",
            "/checking.js",
            "/corrected-table.js",
        ),
    }


def test_grpc_needs_the_key_except_for_probes(secured, certificate):
    with tritonclient.grpc.InferenceServerClient(secured.grpc_address, ssl=True, root_certificates=certificate) as each:
        assert each.is_server_live()
        assert each.is_server_ready()
        for call in (each.get_server_metadata, lambda: triton_infer(each, [SEVEN], headers={"x-api-key": "wrong"})):
            with pytest.raises(InferenceServerException, match="UNAUTHENTICATED"):
                call()
    with grpc.secure_channel(secured.grpc_address, grpc.ssl_channel_credentials(certificate.read_bytes())) as channel:
        health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        assert health.status == health.SERVING
        listing = iter([reflection_pb2.ServerReflectionRequest(list_services="")])
        with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
            next(reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo(listing))


def test_neither_port_speaks_plain_text_and_the_log_stays_clean(secured, https):
    with http_client(secured) as plain, pytest.raises(httpx.TransportError):
        plain.get("/livez")
    with grpc.insecure_channel(secured.grpc_address) as channel, pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
        health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    https.post("/v1/predict", content=SEVEN, headers={"x-api-key": KEY, "x-request-id": "last"})
    wait_until(lambda: any(entry.get("request_id") == "last" for entry in log_entries(secured)))
    assert KEY not in secured.log.read_text()


def test_cors_allows_only_what_was_set(https, http):
    def allowed(client, origin):
        response = client.options("/v1/predict", headers=PREFLIGHT | {"origin": origin})
        return response.headers.get("access-control-allow-origin")

    assert allowed(https, ORIGIN) == ORIGIN
    assert allowed(https, "https://other.example") is None
    assert allowed(http, ORIGIN) is None
    assert "access-control-allow-origin" not in http.get("/v1/models", headers={"origin": ORIGIN}).headers


def test_by_default_it_listens_on_two_loopback_ports_and_talks_to_nobody_else(server):
    sockets = [each for process in server.processes() for each in process.net_connections()]
    assert {each.laddr.port for each in sockets} == {server.port, server.grpc_port}
    assert {each.laddr.ip.removeprefix("::ffff:") for each in sockets} == {"127.0.0.1"}
