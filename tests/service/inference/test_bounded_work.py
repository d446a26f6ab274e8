"""Small requests that ask for much. What their refusal costs is measured by benchmarks.serving.bounded."""

import asyncio

import grpc
import numpy as np
import pytest

from capsserve.service.inference.offload import LIGHT_BYTES, Offload
from tests.harness.clients import http_post
from tests.harness.oversized import busy_form, oversized_messages, oversized_requests
from tests.service.support import SEVEN, only_prediction, raw_connection, wait_until, written
from tests.support import encode

REQUESTS, MESSAGES = oversized_requests(), oversized_messages()


@pytest.mark.parametrize("name", REQUESTS)
def test_json_values_are_counted_before_they_are_built(server, http, name):
    path, headers, body = REQUESTS[name]()
    response = http.post(path, content=body, headers=headers)
    assert response.status_code == 400
    assert "more JSON values" in response.text
    assert server.metric("upload_bytes") == 0


@pytest.mark.parametrize("name", MESSAGES)
def test_protobuf_values_are_counted_before_they_are_built(channel, name):
    with pytest.raises(grpc.RpcError, match="values") as raised:
        channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")(MESSAGES[name]())
    assert raised.value.code().name == "INVALID_ARGUMENT"


@pytest.mark.slow
def test_the_largest_tensor_still_passes_as_nested_json(http):
    tensor = {
        "name": "image",
        "datatype": "FP32",
        "shape": [1024, 1, 36, 36],
        "data": np.zeros((1024, 1, 36, 36)).tolist(),
    }
    response = http.post("/v2/models/digits/infer", json={"inputs": [tensor], "outputs": [{"name": "digits"}]})
    assert response.json()["outputs"][0]["shape"] == [1024, 2]


def test_a_form_lets_photos_pass_and_is_dropped_with_its_caller(server, http):
    photo = encode(written("7").resize((2000, 2000)))
    answered, gone = (server.metric("requests_total", model="digits", status=status) for status in ("200", "499"))
    request = http_post("/v1/predict", busy_form())
    with raw_connection(server, request), raw_connection(server, request):
        wait_until(lambda: server.metric("queue_depth_images") >= 2)
        for content in (photo, SEVEN):
            assert only_prediction(http.post("/v1/predict", content=content))["digits"] == [7]
        assert server.metric("requests_total", model="digits", status="200") == answered + 2, "the forms ended first"
    wait_until(lambda: server.metric("requests_total", model="digits", status="499") == gone + 2)
    assert server.metric("queue_depth_images") == 0


def test_small_work_takes_turns_with_a_backlog_of_large_work():
    async def scenario():
        offload, order = Offload(threads=1, memory=100 * LIGHT_BYTES), []
        sizes = [90, 91, 92, 93, 94, 2, 3]
        await asyncio.gather(*(offload.run(lambda size=size: order.append(size), size * LIGHT_BYTES) for size in sizes))
        return order

    assert asyncio.run(scenario()) == [90, 2, 91, 3, 92, 93, 94]
