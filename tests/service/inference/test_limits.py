import gzip
import struct
import threading
import zlib

import grpc
import numpy as np
import pytest
import tritonclient.grpc
from tritonclient.utils import InferenceServerException

from tests.harness.clients import http_post
from tests.service.support import (
    SEVEN,
    assert_refused,
    http_client,
    in_base64,
    only_prediction,
    raw_connection,
    start_server,
    triton_infer,
    wait_until,
)

PREDICT = "/v1/predict"
MIB = 2**20


def png_claiming(width, height):
    header = b"IHDR" + struct.pack(">II", width, height) + SEVEN[24:29]
    return SEVEN[:12] + header + struct.pack(">I", zlib.crc32(header)) + SEVEN[33:]


@pytest.fixture(scope="module")
def impatient():
    with start_server(read_timeout=1.5) as server:
        yield server


@pytest.mark.parametrize("path", [PREDICT, "/v2/models/digits/infer"])
@pytest.mark.parametrize("form", ["declared", "chunked", "compressed"])
def test_bytes_are_counted_as_they_arrive(http, path, form):
    body = bytes(32 * MIB + 1)
    parts = {
        "declared": lambda: {"content": body},
        "chunked": lambda: {"content": iter([body])},
        "compressed": lambda: {"content": gzip.compress(body, 1), "headers": {"content-encoding": "gzip"}},
    }
    response = http.post(path, **parts[form]())
    assert response.status_code == 413
    assert "32 MiB" in response.text


def test_a_request_at_the_limit_is_read(http):
    assert only_prediction(http.post(PREDICT, content=SEVEN.ljust(32 * MIB, b"\0")))["digits"] == [7]


def test_a_large_upload_is_refused_before_it_is_sent(server):
    head = b"POST /v1/predict HTTP/1.1\r\nHost: a\r\nContent-Length: 999999999\r\nExpect: 100-continue\r\n\r\n"
    with raw_connection(server, head) as connection:
        assert connection.recv(4096).startswith(b"HTTP/1.1 413")


def test_pixels_are_counted_before_decoding(http):
    huge = png_claiming(11_000, 11_000)
    assert_refused(http.post(PREDICT, content=huge), 413, "too_many_pixels", "120 megapixels")
    first, second = http.post(PREDICT, files={"a": huge, "b": SEVEN}).json()["predictions"]
    assert (first["error"]["code"], second["digits"]) == ("too_many_pixels", [7])


def test_images_are_counted(http):
    assert len(http.post(PREDICT, json={"images": [""] * 1024}).json()["predictions"]) == 1024
    for parts in ({"json": {"images": [in_base64(b"a")] * 1025}}, {"files": [("a", ("a.png", b"a"))] * 1025}):
        assert_refused(http.post(PREDICT, **parts), 413, "too_many_images", "1024")


@pytest.mark.parametrize(
    ("content", "grpc_code"),
    [
        (lambda: [b"a" * 32 * MIB], "RESOURCE_EXHAUSTED"),
        (lambda: [png_claiming(11_000, 11_000)], "INVALID_ARGUMENT"),
        (lambda: np.zeros((1025, 1, 2, 2), np.float32), "INVALID_ARGUMENT"),
    ],
    ids=["bytes", "pixels", "images"],
)
def test_limits_in_v2(triton, content, grpc_code):
    with pytest.raises(InferenceServerException) as raised:
        triton_infer(triton, content())
    is_grpc = isinstance(triton, tritonclient.grpc.InferenceServerClient)
    assert raised.value.status() == (f"StatusCode.{grpc_code}" if is_grpc else "413")


@pytest.mark.slow
def test_uploads_share_a_bounded_memory_which_small_ones_pass():
    large = SEVEN.ljust(MIB * 3 // 4, b"\0")
    with start_server(max_request_mib=1, decode_memory_mib=2, read_timeout=600) as server, http_client(server) as http:
        with raw_connection(server, http_post(PREDICT, large)[:-1]):
            wait_until(lambda: server.metric("upload_bytes") == len(large) - 1)
            refused = http.post(PREDICT, content=large)
            assert_refused(refused, 429, "overloaded")
            assert refused.headers["retry-after"] == "1"
            assert only_prediction(http.post(PREDICT, content=SEVEN))["digits"] == [7]
        wait_until(lambda: server.metric("upload_bytes") == 0)
        assert only_prediction(http.post(PREDICT, content=large))["digits"] == [7]


@pytest.mark.slow
def test_stalled_clients_are_dropped(impatient):
    request = http_post(PREDICT, SEVEN)
    with (
        raw_connection(impatient) as silent,
        raw_connection(impatient, request[:20]) as in_head,
        raw_connection(impatient, request[:-1]) as in_body,
    ):
        assert silent.recv(1) == in_head.recv(1) == b""
        assert in_body.makefile("rb").read().startswith(b"HTTP/1.1 408")


@pytest.mark.slow
def test_a_stalled_grpc_caller_is_dropped(impatient):
    done = threading.Event()
    with grpc.insecure_channel(impatient.grpc_address) as channel:
        call = channel.stream_unary("/inference.GRPCInferenceService/ModelInfer").future(iter(done.wait, True))
        assert call.code().name == "DEADLINE_EXCEEDED"
    done.set()


def test_endless_headers_are_cut_off(server):
    with raw_connection(server, b"GET / HTTP/1.1\r\nName: ") as connection, pytest.raises(ConnectionError):
        connection.sendall(b"a" * 64 * MIB)
