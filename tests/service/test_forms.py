"""Pages, references and values, over each protocol."""

import json

import numpy as np
import pytest

from tests.images.pages import paged, with_password
from tests.service.support import SEVEN, assert_refused, in_base64, only_prediction, triton_infer
from tests.support import DATA, EXAM, encode

TEMPLATE = json.loads((EXAM / "exam.json").read_text())
CARRIED = TEMPLATE | {"reference": in_base64((EXAM / "blank.png").read_bytes())}
PHOTO = (DATA / "form/phone.jpg").read_bytes()


def test_every_page_gets_a_prediction(http):
    files = [
        ("a", ("a.pdf", paged(["407", "12"], "PDF"))),
        ("b", ("b.pdf", with_password(paged(["1"], "PDF")))),
        ("c", SEVEN),
    ]
    answers = http.post("/v1/predict?pages=all&digits=row", files=files).json()["predictions"]
    assert [(each.get("page"), each.get("text") or each["error"]["code"]) for each in answers] == [
        *[(1, "407"), (2, "12")],
        *[(None, "encrypted_file"), (1, "7")],
    ]
    first, whole = (
        only_prediction(http.post(f"/v1/predict{query}", content=files[0][1][1])) for query in ("?pages=first", "")
    )
    assert (first["text"], first["warnings"][0]["code"]) == ("407", "multiple_pages")
    assert (whole["kind"], whole["text"], [each["page"] for each in whole["pages"]]) == ("document", "407\f12", [1, 2])
    assert_refused(http.post("/v1/predict", content=files[1][1][1]), 400, "encrypted_file", "password")


def test_v2_gives_a_row_for_each_page(triton):
    result = triton_infer(triton, [paged(["407", "12"], "TIFF")], parameters={"pages": "all", "digits": "row"})
    assert result.as_numpy("text").tolist() == [b"407", b"12"]
    assert [json.loads(each)["page"] for each in result.as_numpy("details")] == [1, 2]


def test_a_request_carries_its_reference(http, triton):
    answers = [
        only_prediction(http.post("/v1/predict", json={"image": in_base64(PHOTO), "template": CARRIED})),
        only_prediction(http.post("/v1/predict", files={"image": PHOTO, "template": json.dumps(CARRIED).encode()})),
        json.loads(triton_infer(triton, [PHOTO], parameters={"template": json.dumps(CARRIED)}).as_numpy("details")[0]),
    ]
    assert [(each["fields"]["date"]["value"], each["fields"]["mark"]["value"]) for each in answers] == [
        ("2026-10-05", 6.5)
    ] * 3


@pytest.mark.parametrize("reference", ["samples/exam/blank.png", str(EXAM / "blank.png")], ids=["relative", "absolute"])
def test_a_request_never_names_a_path(http, reference):
    response = http.post(
        "/v1/predict", json={"image": in_base64(PHOTO), "template": TEMPLATE | {"reference": reference}}
    )
    assert_refused(response, 400, "bad_request", "not a path")


def test_a_drafted_template_reads_the_form_s_pages(http):
    template = http.post("/v1/template", content=(EXAM / "blank.png").read_bytes()).json()
    assert len(template["regions"]) == 14
    files = {"image": (EXAM / "scans/three-pages.pdf").read_bytes(), "template": json.dumps(template)}
    page, _, _ = only_prediction(http.post("/v1/predict", files=files))["pages"]
    assert page["fields"]["field_1"]["text"] == "86523000"


def test_a_template_is_drafted_only_from_one_picture(http):
    assert_refused(http.post("/v1/template", content=b"words"), 400, "not_an_image", "the picture")
    assert_refused(http.post("/v1/template", json={"images": []}), 400, "bad_request", "one blank form")


def grid(columns, rows, width=64, height=28):
    page = np.full((rows * height + 80, columns * width + 80), 255, np.uint8)
    page[40:-39:height, 40:-39] = page[40:-39, 40:-39:width] = 0
    return encode(page)


def test_a_drafted_template_holds_every_box_or_says_that_it_cannot(http):
    assert len(http.post("/v1/template", content=grid(15, 30)).json()["regions"]) == 450
    assert_refused(http.post("/v1/template", content=grid(36, 60, 46)), 400, "bad_request", "2,160 boxes", "2,000")


def test_the_largest_template_is_taken(http):
    region = {"box": [500, 500, 9, 9], "digits": "number", "length": 2, "type": "decimal", "min": 0, "max": 9}
    regions = [{"name": f"field_{index}", **region} for index in range(2001)]
    request = {"image": in_base64(SEVEN), "template": {"regions": regions[:-1]}}
    assert len(only_prediction(http.post("/v1/predict", json=request))["fields"]) == 2000
    request["template"] = {"regions": regions}
    assert_refused(http.post("/v1/predict", json=request), 400, "bad_request", "2000")


@pytest.mark.parametrize("page", ["/docs", "/form"])
def test_a_page_with_a_trailing_slash_finds_its_scripts(http, page):
    response = http.get(f"{page}/", follow_redirects=True)
    assert response.url.path == page
    assert http.get(response.url.join("page.css")).status_code == 200
