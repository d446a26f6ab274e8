import json

import pytest

from capsserve import CapsserveError
from capsserve.images.planes import rescale
from tests.images.pages import blank, codes, print_frame, scanned, write
from tests.support import assert_one_line_error, run_cli

REGIONS = [
    {"name": "postcode", "box": [10, 10, 300, 90], "length": 4},
    {"name": "grade", "box": [390, 10, 90, 90], "digits": 1},
    {"name": "amount", "box": [10, 130, 300, 90]},
]


@pytest.fixture(scope="module")
def model(load):
    return load("digits")


@pytest.fixture(scope="module")
def page():
    page = write(print_frame(blank(500, 240), "cells", 4), "0482", 55, 30, 70)
    write(print_frame(page, "cells", 1, x=400), "3", 435, 30)
    return print_frame(page, "comb", 4, y=140)


def texts(prediction):
    return {name: field.text for name, field in prediction.fields.items()}


def test_each_region_is_read_in_its_own_mode(model, page):
    first, bad, second = model.predict([scanned(page), b"", scanned(blank(500, 240))], template={"regions": REGIONS})
    assert texts(first) == {"postcode": "0482", "grade": "3", "amount": ""}
    assert first.fields["grade"].boxes[0][:2] == pytest.approx([415, 30], abs=6)
    assert first.warnings == []
    assert first.confidence <= min(field.confidence for field in first.fields.values())
    assert (bad.error.code, bad.fields) == ("empty_file", None)
    assert codes(second) == ["wrong_length", "no_ink"]


def test_regions_scale_with_the_page(model, page):
    prediction = model.predict(
        scanned(rescale(page, 3).clip(0, 1)), template={"page_size": [500, 240], "regions": REGIONS}
    )
    assert texts(prediction) == {"postcode": "0482", "grade": "3", "amount": ""}
    assert prediction.fields["postcode"].boxes[0][1] == pytest.approx(90, abs=9)


def test_a_wrong_length_is_reported_and_not_forced(model, page):
    prediction = model.predict(scanned(page), template={"regions": [REGIONS[0] | {"length": 6}]}, min_confidence=0.5)
    assert texts(prediction) == {"postcode": "0482"}
    assert codes(prediction) == ["wrong_length", "low_confidence"]
    assert prediction.warnings[0].message == "postcode: 4 digits were found where 6 were expected"


def test_a_region_outside_the_picture_fails_alone(model, page):
    regions = [{"name": "lost", "box": [600, 0, 50, 50]}, REGIONS[0]]
    prediction = model.predict(scanned(page), template={"regions": regions})
    assert (prediction.fields["lost"].error.code, prediction.fields["postcode"].text) == ("region_outside", "0482")
    assert (prediction.confidence, codes(prediction)) == (0, ["region_outside"])


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ({"regions": []}, "regions"),
        ({"regions": [REGIONS[0], REGIONS[0]]}, "two regions are named 'postcode'"),
        ({"regions": [{"name": "a", "box": [0, 0, 0, 5]}]}, "regions.0.box.2"),
        ({"regions": [REGIONS[0] | {"lenght": 4}]}, "lenght"),
        ({"format_version": 2, "regions": REGIONS}, "upgrade"),
        ("missing.json", "cannot read template missing.json"),
    ],
)
def test_a_bad_template_names_its_fault(model, template, cause):
    with pytest.raises(CapsserveError, match=cause):
        model.predict([], template=template)


def test_the_command_takes_a_template_file(page, tmp_path):
    (tmp_path / "page.png").write_bytes(scanned(page))
    (tmp_path / "form.json").write_text(json.dumps({"regions": REGIONS}), encoding="utf-8-sig")
    assert (
        "postcode=0482 grade=3 amount="
        in run_cli("predict", "page.png", "--template", "form.json", cwd=tmp_path).stdout
    )
    assert_one_line_error(run_cli("predict", "page.png", "--template", "page.png", cwd=tmp_path), 2, "not JSON")
