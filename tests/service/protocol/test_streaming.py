"""Triton's ModelStreamInfer, with its unmodified client and by hand."""

import queue

import grpc
import numpy as np
import pytest
import tritonclient.grpc
from tritonclient.grpc import service_pb2_grpc

from capsserve.service.grpc.inference import MOST_STREAMS
from capsserve.service.grpc.messages import message_class
from tests.harness.clients import v2_grpc
from tests.service.support import OVERLAP, PATIENCE, SEVEN, as_tensor, log_entries, start_server, wait_until

Answer = message_class("ModelStreamInferResponse")


def open_stream(channel, requests, **options):
    method = channel.stream_stream("/inference.GRPCInferenceService/ModelStreamInfer", None, Answer.FromString)
    return method(requests, timeout=PATIENCE, **options)


def held_open(channel):
    """A stream that has had one answer, and the queue that feeds it until it is given None."""
    requests = queue.Queue()
    requests.put(v2_grpc("digits", SEVEN))
    stream = open_stream(channel, iter(requests.get, None))
    assert not next(stream).error_message
    return stream, requests


def test_tritons_client_gets_each_answer_in_order(server, mnist, load):
    tensors, answers = as_tensor(mnist[0][:300]), queue.Queue()
    with tritonclient.grpc.InferenceServerClient(server.grpc_address) as client:
        client.start_stream(lambda result, error: answers.put(error or result))
        files = tritonclient.grpc.InferInput("encoded", [2], "BYTES")
        client.async_stream_infer("digits", [files.set_data_from_numpy(np.array([SEVEN, OVERLAP], object))])
        for index, tensor in enumerate(tensors):
            image = tritonclient.grpc.InferInput("image", [1, 1, 28, 28], "FP32").set_data_from_numpy(tensor[None])
            client.async_stream_infer("digits", [image], request_id=str(index))
        first, *others = (answers.get(timeout=PATIENCE) for _ in range(301))
        client.stop_stream()
    assert [sorted(row) for row in first.as_numpy("digits").tolist()] == [[-1, 7], [3, 4]]
    assert [each.get_response().id for each in others] == [str(index) for index in range(300)]
    scores = np.concatenate([each.as_numpy("scores") for each in others])
    np.testing.assert_allclose(scores, load("digits").infer(tensors)["scores"], atol=1e-4)


def test_a_bad_request_gets_an_error_and_the_stream_goes_on(channel):
    unknown = message_class("ModelInferRequest")(model_name="nope", id="second").SerializeToString()
    requests = [b"\xff\xff", unknown, v2_grpc("digits", b"text"), v2_grpc("digits", SEVEN)]
    answers = list(open_stream(channel, iter(requests)))
    statuses = [each.error_message.partition(":")[0] for each in answers]
    assert statuses == ["INVALID_ARGUMENT", "NOT_FOUND", "INVALID_ARGUMENT", ""]
    assert answers[1].infer_response.id == "second"
    assert [each.infer_response.parameters["triton_final_response"].bool_param for each in answers] == [True] * 4
    assert np.frombuffer(answers[3].infer_response.raw_output_contents[0], np.float32).argmax() == 7


def test_an_empty_stream_ends_well(channel):
    assert list(service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelStreamInfer(iter([]))) == []


def test_streams_are_bounded_and_free_their_place_when_cancelled(channel):
    def is_let_in():
        try:
            return bool(list(open_stream(channel, iter([v2_grpc("digits", SEVEN)]))))
        except grpc.RpcError as error:
            return error.code() != grpc.StatusCode.RESOURCE_EXHAUSTED and pytest.fail(str(error))

    held = [held_open(channel) for _ in range(MOST_STREAMS)]
    assert not is_let_in()
    for stream, requests in held:
        stream.cancel()
        requests.put(None)
    wait_until(is_let_in)


def test_a_stream_needs_the_key_and_each_request_is_logged():
    request = v2_grpc("digits", SEVEN)
    with start_server(api_key="key") as server, grpc.insecure_channel(server.grpc_address) as channel:
        with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
            list(open_stream(channel, iter([request])))
        assert len(list(open_stream(channel, iter([request] * 3), metadata=[("x-api-key", "key")]))) == 3

        def statuses():
            return [each["status"] for each in log_entries(server) if each.get("route") == "ModelStreamInfer"]

        wait_until(lambda: statuses() == ["UNAUTHENTICATED", "OK", "OK", "OK"])


def test_an_idle_stream_does_not_hold_up_a_shutdown():
    with start_server() as server, grpc.insecure_channel(server.grpc_address) as channel:
        stream, requests = held_open(channel)
        server.process.terminate()
        assert server.process.wait(PATIENCE) == 0
        with pytest.raises(grpc.RpcError, match=r"UNAVAILABLE|CANCELLED"):
            next(stream)
        requests.put(None)
        assert [each["abandoned_requests"] for each in log_entries(server) if each["message"] == "stopped"] == [0]
