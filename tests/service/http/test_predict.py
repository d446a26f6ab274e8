import base64
import gzip
import pickle
import socket
import zlib

import numpy as np
import pytest

from tests.service.support import OVERLAP, SEVEN, assert_refused, in_base64, only_prediction
from tests.support import DATA, SAMPLES, encode

PREDICT = "/v1/predict"
FORM = "multipart/form-data"


@pytest.mark.parametrize(
    "content_type",
    [None, "application/x-www-form-urlencoded", "image/jpeg", "application/json", "multipart/form-data", "text/plain"],
)
def test_the_body_is_a_picture_whatever_its_content_type(http, content_type):
    response = http.post(PREDICT, content=SEVEN, headers={"content-type": content_type} if content_type else {})
    assert response.json()["model"] == "digits"
    assert only_prediction(response)["digits"] == [7]


def test_the_answer_is_that_of_the_python_interface(http, load):
    extras = {"poses": True, "reconstructions": True, "crop": True}
    found = only_prediction(http.post(PREDICT, content=OVERLAP, params=extras))
    expected = load("digits").predict(OVERLAP, **extras).to_dict()
    assert sorted(found["digits"]) == [3, 4]
    assert list(found) == list(expected)
    for name in ("confidence", "scores", *extras):
        np.testing.assert_allclose(found.pop(name), expected.pop(name), atol=1e-4)
    assert found == expected


def test_extras_come_only_on_request(http):
    found = only_prediction(http.post(PREDICT, content=SEVEN))
    assert list(found) == [
        "source",
        "digits",
        "labels",
        "boxes",
        "confidence",
        "scores",
        "warnings",
        "error",
        "text",
        "kind",
    ]


def test_a_phone_photo(http):
    assert only_prediction(http.post(PREDICT, content=(DATA / "seven.heic").read_bytes()))["digits"] == [7]


def test_a_form_keeps_order_and_names_and_a_bad_file_fails_alone(http):
    files = [("a", ("sjö <b>.png", SEVEN)), ("b", ("cut.png", SEVEN[:200])), ("a", ("none.png", b""))]
    predictions = http.post(PREDICT, files=[*files, ("c", ("two.png", OVERLAP))]).json()["predictions"]
    assert [each["source"] for each in predictions] == ["sjö <b>.png", "cut.png", "none.png", "two.png"]
    assert [sorted(each["digits"]) for each in predictions] == [[7], [], [], [3, 4]]
    assert [each["error"] and each["error"]["code"] for each in predictions] == [
        *(None, "damaged_image", "empty_file", None)
    ]
    assert predictions[1]["confidence"] is predictions[1]["scores"] is None


@pytest.mark.parametrize(
    "text",
    [
        in_base64(SEVEN),
        f"data:image/png;base64,{in_base64(SEVEN)}",
        base64.encodebytes(SEVEN).decode(),
        base64.urlsafe_b64encode(SEVEN).decode().rstrip("="),
    ],
    ids=["plain", "data URL", "lines", "URL-safe"],
)
def test_base64_in_json(http, text):
    assert only_prediction(http.post(PREDICT, json={"image": text}))["digits"] == [7]


def test_many_pictures_come_back_in_order(http, load, mnist):
    files = [encode(digit) for digit in mnist[0][:150]]
    predictions = http.post(PREDICT, json={"images": [in_base64(file) for file in files]}).json()["predictions"]
    expected = load("digits").predict(files)
    np.testing.assert_allclose([each["scores"] for each in predictions], [each.scores for each in expected], atol=1e-4)


@pytest.mark.parametrize("place", ["query", "form", "json"])
def test_options_may_stand_anywhere(http, place):
    options = {"model": "capsnet-mnist", "digits": 1, "min_confidence": 1, "poses": True}
    request = {
        "query": {"content": OVERLAP, "params": options},
        "form": {"files": {"image": OVERLAP}, "data": options},
        "json": {"json": {"image": in_base64(OVERLAP)} | options},
    }
    response = http.post(PREDICT, **request[place])
    prediction = only_prediction(response)
    assert response.json()["model"] == "capsnet-mnist"
    assert len(prediction["digits"]) == 1
    assert np.shape(prediction["poses"]) == (10, 16)
    assert "low_confidence" in [warning["code"] for warning in prediction["warnings"]]


def test_empty_options_are_defaults(http):
    assert only_prediction(http.post(f"{PREDICT}?model=&digits=", content=SEVEN))["digits"] == [7]


@pytest.mark.parametrize(("encoding", "compress"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
def test_compressed_bodies(http, encoding, compress):
    headers = {"content-encoding": encoding}
    assert only_prediction(http.post(PREDICT, content=compress(SEVEN), headers=headers))["digits"] == [7]
    assert_refused(http.post(PREDICT, content=compress(SEVEN)[:-20], headers=headers), 400, "bad_request", "cut short")


@pytest.mark.parametrize(
    ("request_parts", "status", "code", "word"),
    [
        ({"content": b""}, 400, "empty_file", "empty"),
        ({"content": b"hello"}, 400, "not_an_image", "PNG"),
        ({"content": SEVEN[:200]}, 400, "damaged_image", "cut short"),
        ({"files": {"image": ("notes.txt", b"hello")}}, 400, "not_an_image", "notes.txt"),
        ({"content": b"{oops"}, 400, "bad_request", "JSON"),
        ({"json": [1]}, 400, "bad_request", "object"),
        ({"json": {}}, 400, "bad_request", "no picture"),
        ({"json": {"image": 7}}, 400, "bad_request", "image"),
        ({"json": {"picture": "AAAA"}}, 400, "bad_request", "image or images"),
        ({"content": b"--x\r\n", "headers": {"content-type": f"{FORM}; boundary=x"}}, 400, "bad_request", "cut short"),
        ({"content": b"--x\r\n", "headers": {"content-type": FORM}}, 400, "bad_request", "boundary"),
        ({"content": SEVEN, "headers": {"content-encoding": "br"}}, 415, "unsupported_encoding", "gzip"),
        ({"content": SEVEN, "params": {"digits": "3"}}, 400, "bad_request", "auto"),
        ({"content": SEVEN, "params": {"digts": "1"}}, 400, "bad_request", "digts"),
        ({"content": SEVEN, "params": {"min_confidence": "nan"}}, 400, "bad_request", "min_confidence"),
        ({"content": SEVEN, "params": {"raw": "true"}}, 400, "too_large_for_raw", "never rescaled"),
        ({"content": SEVEN, "params": {"model": "capsnet-mnist", "digits": "2"}}, 400, "bad_request", "digits=2"),
        ({"content": SEVEN, "params": {"model": "nope"}}, 404, "unknown_model", "digits, capsnet-mnist"),
    ],
)
def test_bad_requests_are_explained(http, request_parts, status, code, word):
    assert_refused(http.post(PREDICT, **request_parts), status, code, word)


def test_unknown_routes_and_methods(http):
    assert_refused(http.get("/v1/nothing"), 404, "unknown_route", "openapi.json")
    response = http.get(PREDICT)
    assert_refused(response, 405, "wrong_method", "POST")
    assert response.headers["allow"] == "POST"


def test_a_request_cannot_load_a_model(http, load):
    for name in ("capsnet-multimnist", str(load("digits")._model.bundle.folder)):
        assert_refused(http.post(PREDICT, content=SEVEN, params={"model": name}), 404, "unknown_model")


def test_urls_are_not_fetched_and_paths_not_opened(http):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for name in (f"http://127.0.0.1:{listener.getsockname()[1]}/a.png", str(SAMPLES / "seven.png")):
            for parts in ({"content": name}, {"json": {"image": name}}, {"files": {"images": (None, name)}}):
                assert_refused(http.post(PREDICT, **parts), 400, "not_an_image")
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_pickles_are_not_loaded(http):
    body = pickle.dumps({"images": [SEVEN]})
    response = http.post(PREDICT, content=body, headers={"content-type": "application/vnd.bentoml+pickle"})
    assert_refused(response, 400, "not_an_image")


def test_models_are_listed_with_where_they_run(http):
    models = http.get("/v1/models").json()["models"]
    assert [(each["name"], each["input_size"], each["backend"], each["device"]) for each in models] == [
        ("digits", [1, 36, 36], "onnxruntime", "cpu"),
        ("capsnet-mnist", [1, 28, 28], "onnxruntime", "cpu"),
    ]


def test_bentomls_own_client(server):
    import bentoml

    with bentoml.SyncHTTPClient(server.url, timeout=120) as client:
        assert client.is_ready(timeout=120)
        answer = client.predict(images=[SAMPLES / "seven.png", SAMPLES / "overlap.png"], digits=1, model="digits")
    assert [each["source"] for each in answer["predictions"]] == ["seven.png", "overlap.png"]
    assert [len(each["digits"]) for each in answer["predictions"]] == [1, 1]
    assert answer["predictions"][0]["digits"] == [7]
