import grpc
import pytest
import tritonclient.grpc
import tritonclient.http

from tests.service.support import PATIENCE, http_client, start_server


@pytest.fixture(scope="session")
def server():
    """Default settings and two models. Tests share it, so they must leave it as it was."""
    with start_server("--model", "digits", "--model", "capsnet-mnist", "--device", "cpu") as started:
        yield started


@pytest.fixture(scope="module")
def http(server):
    with http_client(server) as client:
        yield client


@pytest.fixture
def channel(server):
    with grpc.insecure_channel(server.grpc_address) as opened:
        yield opened


@pytest.fixture(params=["http", "grpc"])
def triton(request, server):
    if request.param == "grpc":
        client = tritonclient.grpc.InferenceServerClient(server.grpc_address)
    else:
        address = server.url.removeprefix("http://")
        client = tritonclient.http.InferenceServerClient(address, network_timeout=PATIENCE)
    with client:
        yield client
