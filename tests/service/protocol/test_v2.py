"""The Open Inference Protocol, with Triton's unmodified clients and by hand."""

import json
import subprocess

import grpc
import numpy as np
import pytest
import tritonclient.grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException

import capsserve
from capsserve.service.grpc.messages import POOL
from tests.service.support import OVERLAP, SEVEN, as_tensor, in_base64, only_prediction, start_server, triton_infer
from tests.support import encode, require_program

INFER = "/v2/models/digits/infer"
BLANK = np.zeros((1, 1, 28, 28), np.float32)


def ask(owner, method, *arguments):
    """Triton's HTTP client answers with JSON, and its gRPC client can be told to."""
    options = {"as_json": True} if ".grpc." in type(owner).__module__ else {}
    return getattr(owner, method)(*arguments, **options)


def test_health(triton):
    assert triton.is_server_live()
    assert triton.is_server_ready()
    assert triton.is_model_ready("digits")
    assert triton.is_model_ready("capsnet-mnist", "1")
    assert not triton.is_model_ready("digits", "2")
    assert not triton.is_model_ready("nope")


def test_metadata(triton):
    server = ask(triton, "get_server_metadata")
    assert (server["name"], server["version"]) == ("capsserve", capsserve.__version__)
    assert "binary_tensor_data" in server["extensions"]
    model = ask(triton, "get_model_metadata", "digits")
    tensors = {each["name"]: (each["datatype"], list(map(int, each["shape"]))) for each in model["inputs"]}
    assert tensors == {"image": ("FP32", [-1, 1, 36, 36]), "encoded": ("BYTES", [-1])}
    assert "capsnet-mnist" in json.dumps(ask(triton, "get_model_repository_index"))
    assert "TYPE_FP32" in json.dumps(ask(triton, "get_model_config", "digits"))
    with pytest.raises(InferenceServerException, match="digits, capsnet-mnist"):
        triton.get_model_metadata("nope")


@pytest.mark.parametrize("content", [np.repeat(BLANK, 3, 0), [SEVEN, b"", OVERLAP]], ids=["image", "encoded"])
def test_every_output_is_as_the_metadata_says(triton, content):
    outputs = ask(triton, "get_model_metadata", "digits")["outputs"]
    result = triton_infer(triton, content, outputs=[each["name"] for each in outputs])
    for each in outputs:
        array = result.as_numpy(each["name"])
        assert array.dtype == tritonclient.utils.triton_to_np_dtype(each["datatype"])
        assert all(int(size) in (-1, found) for size, found in zip(each["shape"], array.shape, strict=True))
        assert len(array) == 3
    assert result.as_numpy("digits").shape == (3, 2)


@pytest.mark.parametrize("model", ["digits", "capsnet-mnist"])
def test_the_running_service_matches_its_reference(triton, http, load, mnist, model):
    """That is PyTorch, or the int8 graph run alone where the service says that it took that."""
    batch = as_tensor(mnist[0][:70])  # More than one batch.
    [precision] = (each["precision"] for each in http.get("/v1/models").json()["models"] if each["name"] == model)
    assert precision == load(model, device="cpu").precision
    expected = load(model, "torch" if precision == "fp32" else "auto", "cpu").infer(batch[::10])
    result = triton_infer(triton, batch, model)
    for name in ("scores", "poses"):
        np.testing.assert_allclose(result.as_numpy(name)[::10], expected[name], atol=1e-4, rtol=0)
    assert (result.as_numpy("digits")[:, 0] == mnist[1][:70]).mean() > 0.9
    options = {"model": model, "raw": True, "poses": True}
    alone = only_prediction(http.post("/v1/predict", content=encode(mnist[0][0]), params=options))
    np.testing.assert_allclose(alone["poses"], expected["poses"][0], atol=1e-4, rtol=0)


def test_in_fp32_the_default_model_is_served_with_pytorchs_outputs(load, mnist):
    batch = as_tensor(mnist[0][:70])
    with (
        start_server("--precision", "fp32", "--device", "cpu") as server,
        tritonclient.grpc.InferenceServerClient(server.grpc_address) as client,
    ):
        result = triton_infer(client, batch)
    for name, expected in load("digits", "torch", "cpu").infer(batch).items():
        np.testing.assert_allclose(result.as_numpy(name), expected, atol=1e-4, rtol=0)


def test_files_with_a_bad_one_among_them(triton):
    result = triton_infer(triton, [SEVEN, SEVEN[:200], OVERLAP])
    assert np.sort(result.as_numpy("digits")).tolist() == [[-1, 7], [-1, -1], [3, 4]]
    first, second, third = result.as_numpy("error")
    assert first == third == b""
    assert json.loads(second)["code"] == "damaged_image"
    assert result.as_numpy("confidence")[1] == 0


def test_ids_chosen_outputs_and_parameters(triton, mnist):
    for content in ([SEVEN], as_tensor(mnist[0][:1])):
        parameters = {"digits": 2, "min_confidence": "1"}
        result = triton_infer(triton, content, outputs=["warnings", "digits"], request_id="r-1", parameters=parameters)
        response = ask(result, "get_response")
        assert (response["id"], response["model_name"]) == ("r-1", "digits")
        assert [each["name"] for each in response["outputs"]] == ["warnings", "digits"]
        assert (result.as_numpy("digits") >= 0).all()
        assert json.loads(result.as_numpy("warnings")[0])[-1]["code"] == "low_confidence"


def test_an_empty_batch(triton):
    assert triton_infer(triton, BLANK[:0]).as_numpy("scores").shape == (0, 10)


def test_compression(triton):
    is_grpc = isinstance(triton, tritonclient.grpc.InferenceServerClient)
    options = {"compression_algorithm" if is_grpc else "request_compression_algorithm": "gzip"}
    assert triton_infer(triton, [SEVEN], **options).as_numpy("digits").tolist() == [[7, -1]]


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        (np.zeros((1, 1, 40, 40), np.float32), {}, "never rescaled"),
        (np.zeros((1, 3, 28, 28), np.float32), {}, r"expected \[N, 1, 36, 36\]"),
        (np.zeros((28, 28), np.float32), {}, r"expected \[N, C, H, W\]"),
        (BLANK + np.nan, {}, "NaN"),
        (BLANK + 255, {}, "divide 8-bit pixels"),
        (BLANK.astype(np.float64), {}, "send FP32"),
        ([b"hello"], {}, "not an image"),
        (BLANK, {"outputs": ["logits"]}, "unknown output 'logits'"),
        (BLANK, {"parameters": {"digits": 5}}, "choose from auto"),
    ],
)
def test_bad_requests_are_explained(triton, content, options, words):
    with pytest.raises(InferenceServerException, match=words) as raised:
        triton_infer(triton, content, **options)
    assert raised.value.status() in ("400", "StatusCode.INVALID_ARGUMENT")


def test_json_tensors_flat_nested_and_base64(http, mnist):
    batch = as_tensor(mnist[0][:2])
    image = {"name": "image", "datatype": "FP32", "shape": batch.shape}
    files = {"name": "encoded", "datatype": "BYTES", "data": [in_base64(encode(digit)) for digit in mnist[0][:2]]}
    for tensor in (
        image | {"data": batch.ravel().tolist()},
        image | {"data": batch.tolist()},
        files | {"shape": [2]},
        files | {"shape": [2, 1]},
    ):
        answer = http.post("/v2/models/digits/versions/1/infer", json={"inputs": [tensor]}).json()
        outputs = {each["name"]: each["data"] for each in answer["outputs"]}
        assert outputs["digits"] == [mnist[1][0], -1, mnist[1][1], -1]
        assert outputs["error"] == outputs["warnings"] == ["", ""]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"data": [0]}, "needs 4"),
        ({"data": [[0], [0, 0, 0]]}, "evenly nested"),
        ({"data": ["a"] * 4}, "numbers"),
        ({"data": [None] * 4}, "NaN"),
        ({"data": [1e300] * 4}, "infinity"),
        ({"data": None}, "neither data nor"),
        ({"shape": [-1, 1, 2, 2]}, "shape"),
        ({"name": "input0"}, "unknown input"),
        ({"parameters": {"binary_data_size": 16}}, "binary_data_size"),
        ({"parameters": {"shared_memory_region": "a"}}, "not supported"),
    ],
)
def test_bad_json_tensors(http, change, words):
    tensor = {"name": "image", "datatype": "FP32", "shape": [1, 1, 2, 2], "data": [0] * 4}
    response = http.post(INFER, json={"inputs": [tensor | change]})
    assert response.status_code == 400
    assert words in response.json()["error"]


def test_typed_contents_over_grpc(channel, mnist):
    stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
    image = {"name": "image", "datatype": "FP32", "shape": [1, 1, 28, 28]}
    for tensor in (
        image | {"contents": {"fp32_contents": as_tensor(mnist[0][:1]).ravel()}},
        {"name": "encoded", "datatype": "BYTES", "shape": [1], "contents": {"bytes_contents": [encode(mnist[0][0])]}},
    ):
        answer = stub.ModelInfer(service_pb2.ModelInferRequest(model_name="digits", inputs=[tensor]))
        assert list(answer.outputs[0].contents.int_contents) == [mnist[1][0], -1]
        assert np.frombuffer(answer.raw_output_contents[0], np.int32).tolist() == [mnist[1][0], -1]


@pytest.mark.parametrize(
    ("fields", "code", "words"),
    [
        ({"model_name": "nope"}, "NOT_FOUND", "this server has digits"),
        ({"model_name": "ö" * 50_000}, "NOT_FOUND", "this server has digits"),
        ({"inputs": []}, "INVALID_ARGUMENT", "0 inputs"),
        ({"raw_input_contents": [b"\xff\0\0\0abc"]}, "INVALID_ARGUMENT", "led by its length"),
        ({"raw_input_contents": [b"", b""]}, "INVALID_ARGUMENT", "once"),
    ],
)
def test_bad_grpc_messages(channel, fields, code, words):
    good = {"model_name": "digits", "inputs": [{"name": "encoded", "datatype": "BYTES", "shape": [1]}]}
    with pytest.raises(grpc.RpcError) as raised:
        service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer(service_pb2.ModelInferRequest(**good | fields))
    assert raised.value.code().name == code
    assert words in raised.value.details()


def test_bytes_that_are_no_message(channel):
    with pytest.raises(grpc.RpcError, match="not a valid ModelInferRequest"):
        channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")(b"\xff\xff")


@pytest.mark.parametrize("service", ["", "inference.GRPCInferenceService"])
def test_grpc_health(channel, service):
    answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=service))
    assert answer.status == answer.SERVING


def test_grpcurl_needs_only_reflection(server):
    def grpcurl(*arguments):
        command = [require_program("grpcurl"), "-plaintext", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    assert "inference.GRPCInferenceService" in grpcurl(server.grpc_address, "list")
    assert "SERVING" in grpcurl(server.grpc_address, "grpc.health.v1.Health/Check")
    tensor = {"name": "encoded", "datatype": "BYTES", "shape": [1], "contents": {"bytes_contents": [in_base64(SEVEN)]}}
    request = json.dumps({"model_name": "digits", "inputs": [tensor]})
    answer = json.loads(grpcurl("-d", request, server.grpc_address, "inference.GRPCInferenceService/ModelInfer"))
    assert answer["outputs"][0]["contents"]["intContents"] == [7, -1]


def test_our_messages_have_tritons_field_numbers():
    theirs = service_pb2.DESCRIPTOR.pool
    messages = list(POOL.FindFileByName("inference.proto").message_types_by_name.values())
    for message in messages:
        messages += message.nested_types
        for field in message.fields:
            other = theirs.FindMessageTypeByName(message.full_name).fields_by_name[field.name]
            assert (field.number, field.type, field.is_repeated) == (other.number, other.type, other.is_repeated)


@pytest.mark.parametrize("where", ["input", "request"])
@pytest.mark.parametrize("content", [in_base64(SEVEN).encode(), SEVEN], ids=["base64", "the file itself"])
def test_files_in_base64_over_grpc(channel, where, content):
    says = {"parameters": {"content_type": {"string_param": "base64"}}}
    tensor = {"name": "encoded", "datatype": "BYTES", "shape": [1, 1], "contents": {"bytes_contents": [content]}}
    request = service_pb2.ModelInferRequest(
        model_name="digits",
        inputs=[tensor | (says if where == "input" else {})],
        outputs=[{"name": "text"}],
        **(says if where == "request" else {}),
    )
    answer = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer(request)
    assert answer.outputs[0].contents.bytes_contents == [b"7"]


def test_statistics(triton):
    def counts():
        [model] = ask(triton, "get_inference_statistics", "capsnet-mnist", "1")["model_stats"]
        durations = model["inference_stats"]
        figures = [
            model.get("inference_count", 0),
            durations["success"].get("count", 0),
            durations["fail"].get("count", 0),
        ]
        return np.array([*figures, model.get("execution_count", 0), durations["compute_infer"].get("ns", 0)], np.int64)

    before = counts()
    triton_infer(triton, np.repeat(BLANK, 3, 0), "capsnet-mnist")
    with pytest.raises(InferenceServerException):
        triton_infer(triton, [b"text"], "capsnet-mnist")
    *grown, nanoseconds = counts() - before
    assert grown == [3, 1, 1, 1]
    assert nanoseconds > 0
    names = [each["name"] for each in ask(triton, "get_inference_statistics")["model_stats"]]
    assert names == ["digits", "capsnet-mnist"]
