"""Metrics and logs."""

import re

import numpy as np
import pytest
import tritonclient.grpc

from tests.service.support import OVERLAP, SEVEN, in_base64, log_entries, triton_infer, wait_until
from tests.support import ROOT, encode


def series(http):
    return {line.rpartition(" ")[0] for line in http.get("/metrics").text.splitlines() if not line.startswith("#")}


def logged(server, request_id):
    def find():
        return [entry for entry in log_entries(server) if entry.get("request_id") == request_id]

    wait_until(find)
    return find()[-1]


def test_requests_and_answers_are_counted(server, http):
    expected = [
        ("requests_total", {"protocol": "http", "status": "200"}, 1),
        ("requests_total", {"protocol": "http", "status": "400"}, 1),
        ("requests_total", {"protocol": "grpc", "status": "OK"}, 1),
        ("request_seconds_count", {}, 2),
        ("decode_seconds_count", {}, 3),
        ("queue_seconds_count", {}, 4),
        ("inference_seconds_count", {}, 4),
        ("batch_size_images_sum", {}, 7),  # Writing goes through both networks.
        ("predicted_classes_total", {"label": "7"}, 2),
        ("predicted_classes_total", {}, 4),
        ("no_digit_answers_total", {}, 1),
        ("confidence_count", {}, 4),
        ("picture_errors_total", {"code": "not_an_image"}, 2),
    ]

    def read():
        return np.array([server.metric(name, model="digits", **labels) for name, labels, _ in expected])

    before = read()
    blank = encode(np.full((200, 200), 255, np.uint8))
    http.post("/v1/predict", files={"a": SEVEN, "b": OVERLAP, "c": blank, "d": b"text"})
    http.post("/v1/predict", content=b"text")
    with tritonclient.grpc.InferenceServerClient(server.grpc_address) as client:
        triton_infer(client, [SEVEN])
    assert (read() - before).tolist() == [count for _, _, count in expected]
    assert server.metric("queue_depth_images") == server.metric("upload_bytes") == 0
    assert server.metric("model_info", model="digits", backend="onnxruntime", device="cpu") == 1
    assert server.metric("resident_memory_bytes") > 1e7


def test_requests_cannot_add_series(http):
    def wander(number):
        http.get(f"/path-{number}")
        http.get(f"/v2/models/model-{number}")
        http.post(f"/v2/models/digits/versions/{number + 2}/infer")
        http.post(f"/v1/predict?model=model-{number}", content=SEVEN)

    wander(0)
    before = series(http)
    for number in range(1, 10):
        wander(number)
    assert series(http) == before


def test_the_manual_lists_every_metric_and_no_other(http):
    http.post("/v1/predict", files={"a": SEVEN, "b": b""})
    exported = set(re.findall(r"# TYPE (\w+)", http.get("/metrics").text))
    assert exported == set(re.findall(r"`(capsserve_\w+)`", (ROOT / "docs" / "operations.md").read_text()))


def test_a_request_is_logged_under_its_id_without_its_content(server, http):
    files = {"a": ("private-name.png", SEVEN), "b": ("b.png", b"private content")}
    response = http.post("/v1/predict", files=files, headers={"x-request-id": "order-17"})
    entry = logged(server, "order-17")
    assert response.headers["x-request-id"] == "order-17"
    assert entry.items() >= {"route": "/v1/predict", "model": "digits", "images": 2, "status": "200"}.items()
    assert "private" not in server.log.read_text()
    assert in_base64(SEVEN)[:40] not in server.log.read_text()


@pytest.mark.parametrize("given", ["", 'a"}{"b', "a" * 500])
def test_an_unusable_id_is_replaced(server, http, given):
    request_id = http.post("/v1/predict", content=b"", headers={"x-request-id": given}).headers["x-request-id"]
    assert re.fullmatch("[0-9a-f]{16}", request_id)
    assert logged(server, request_id)["error"] == "empty_file"


def test_a_v2_id_is_the_logs_id(server, triton):
    request_id = type(triton).__module__
    triton_infer(triton, [SEVEN], request_id=request_id)
    assert logged(server, request_id)["protocol"] == ("grpc" if "grpc" in request_id else "http_v2")
