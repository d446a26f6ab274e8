"""Written numbers and form fields, through each protocol."""

import json

import numpy as np
import pytest
from PIL import Image
from tritonclient.utils import InferenceServerException

from tests.images.pages import scanned, signed, table
from tests.service.support import (
    SEVEN,
    assert_refused,
    http_client,
    in_base64,
    only_prediction,
    start_server,
    triton_infer,
    written,
)
from tests.support import SAMPLES, encode

PREDICT = "/v1/predict"
TEMPLATE = {
    "regions": [
        {"name": "year", "box": [0, 0, 400, 110], "length": 4},
        {"name": "größe <b>", "box": [0, 150, 150, 110], "digits": 1},
        {"name": "empty", "box": [200, 150, 200, 110]},
    ]
}


@pytest.fixture(scope="module")
def form():
    page = Image.new("L", (400, 260), 255)
    page.paste(written("2077"), (10, 0))
    page.paste(written("3"), (10, 150))
    return encode(page)


def test_a_row_keeps_its_order_zeros_and_repeats(http):
    options = {"digits": "row", "reconstructions": True}
    prediction = only_prediction(http.post(PREDICT, content=encode(written("00771")), params=options))
    assert (prediction["text"], prediction["digits"]) == ("00771", [0, 0, 7, 7, 1])
    assert prediction["boxes"] == sorted(prediction["boxes"])
    assert len(prediction["boxes"]) == len(prediction["digit_confidences"]) == len(prediction["reconstructions"]) == 5


def test_a_number_keeps_its_signs_in_both_protocols(http, triton):
    picture = scanned(signed("-12.50"))
    prediction = only_prediction(http.post(PREDICT, content=picture, params={"digits": "number"}))
    assert (prediction["text"], prediction["digits"], len(prediction["boxes"])) == ("-12.50", [1, 2, 5, 0], 4)
    result = triton_infer(triton, [picture], parameters={"digits": "number"})
    assert (result.as_numpy("text").tolist(), result.as_numpy("digits").tolist()) == ([b"-12.50"], [[1, 2, 5, 0]])


def test_a_page_is_read_with_no_option_in_both_protocols(server, http, triton):
    picture, before = scanned(table([["27", "405"], ["3", "4827"]])), server.metric("confidence_count")
    prediction = only_prediction(http.post(PREDICT, content=picture))
    assert (prediction["kind"], prediction["text"]) == ("page", "27\t405\n3\t4827")
    assert server.metric("confidence_count") == before + 4
    result = triton_infer(triton, [picture, SEVEN, encode(written("2077"))])
    assert result.as_numpy("text").tolist() == [b"27\t405\n3\t4827", b"7", b"2077"]
    assert result.as_numpy("poses").any(axis=(1, 2)).tolist() == [False, True, False]
    details = [json.loads(each) for each in result.as_numpy("details")]
    assert [each["kind"] for each in details] == ["page", "digit", "number"]
    assert [each["box"] for each in details[0]["numbers"]] == [each["box"] for each in prediction["numbers"]]


def test_a_line_reader_is_served_by_name():
    with start_server("--model", "numbers") as server, http_client(server) as http:
        assert only_prediction(http.post(PREDICT, content=scanned(signed("3,75"))))["text"] == "3,75"
        assert [each["name"] for each in http.get("/v2/models/numbers").json()["inputs"]] == ["encoded"]


def test_rows_of_any_length_share_a_request(triton):
    blank = encode(Image.new("L", (300, 100), 255))
    result = triton_infer(triton, [encode(written("0207")), b"", blank, SEVEN], parameters={"digits": "row"})
    assert result.as_numpy("text").tolist() == [b"0207", b"", b"", b"7"]
    assert result.as_numpy("digits").tolist() == [[0, 2, 0, 7], [-1] * 4, [-1] * 4, [7, -1, -1, -1]]
    details = json.loads(result.as_numpy("details")[0])
    assert len(details["boxes"]) == len(details["digit_confidences"]) == 4


def test_more_lines_than_one_group_holds(http):
    texts = ["1234567890" * 3, "2077", "9876543210" * 3] * 5
    files = [("images", encode(written(text, side=42))) for text in texts]
    predictions = http.post(PREDICT, files=files, params={"digits": "row"}).json()["predictions"]
    assert [len(each["text"]) for each in predictions] == [len(text) for text in texts]
    assert [each["text"] for each in predictions[1::3]] == ["2077"] * 5


def test_a_lone_row_past_the_limit_is_refused(http):
    response = http.post(PREDICT, content=encode(written("27" * 35, side=42)), params={"digits": "row"})
    assert_refused(response, 400, "too_many_digits", "64")


def test_a_tensor_holds_no_row(triton):
    with pytest.raises(InferenceServerException, match="as input encoded"):
        triton_infer(triton, np.zeros((1, 1, 28, 28), np.float32), parameters={"digits": "row"})


@pytest.mark.parametrize("place", ["query", "form field", "form file", "json"])
def test_a_template_may_stand_anywhere(http, form, place):
    text = json.dumps(TEMPLATE, indent=40)
    request = {
        "query": {"content": form, "params": {"template": json.dumps(TEMPLATE)}},
        "form field": {"files": {"image": form}, "data": {"template": text}},
        "form file": {"files": {"image": form, "template": ("form.json", text)}},
        "json": {"json": {"image": in_base64(form), "template": TEMPLATE}},
    }
    fields = only_prediction(http.post(PREDICT, **request[place]))["fields"]
    assert {name: field["text"] for name, field in fields.items()} == {"year": "2077", "größe <b>": "3", "empty": ""}


def test_a_template_in_v2_and_its_fields_in_the_metrics(server, triton, form):
    before = server.metric("confidence_count")
    result = triton_infer(triton, [form], parameters={"template": json.dumps(TEMPLATE)})
    assert json.loads(result.as_numpy("details")[0])["fields"]["year"]["text"] == "2077"
    assert server.metric("confidence_count") == before + 3


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"template": str(SAMPLES / "seven.png")}, "not JSON"),
        ({"template": '{"regions": [{"name": "a", "box": [0, 0, 0, 9]}]}'}, "regions.0.box"),
        ({"template": '{"regions": [{"name": "a", "box": [0, 0, 9, 9]}], "\\ud800": 1}'}, "not valid"),
        ({"template": json.dumps(TEMPLATE), "digits": "1"}, "leave digits out"),
    ],
)
def test_bad_templates_are_explained(http, options, words):
    assert_refused(http.post(PREDICT, content=SEVEN, params=options), 400, "bad_request", words)
