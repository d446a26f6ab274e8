"""Pictures that stand for a kind of fault each. See tests/data/README.md."""

import csv

import pytest

from tests.images.pages import codes
from tests.support import DATA

CASES = list(csv.DictReader((DATA / "cases/expected.csv").read_text().splitlines()))
CAUSES = {"crossed": "crossed_out", "rotated": "upside_down", "minus": "not_a_digit"}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_a_hard_picture_is_read_or_doubted(load, case):
    prediction = load("digits").predict(DATA / "cases" / case["file"], case["digits"])
    doubted = CAUSES.get(case["file"].partition("-")[0]) in codes(prediction) or prediction.confidence < 0.5
    assert prediction.text == case["right"] or (case["a_warning_will_do"] == "yes" and doubted)


@pytest.mark.parametrize("case", [case for case in CASES if "crossed" in case["file"]], ids=lambda case: case["file"])
def test_what_is_crossed_out_is_left_out_with_a_warning(load, case):
    prediction = load("digits").predict(DATA / "cases" / case["file"], "number")
    assert (prediction.text, codes(prediction)) == (case["right"], ["crossed_out"])


@pytest.mark.parametrize("path", sorted((DATA / "defaults").iterdir()), ids=lambda path: path.name)
def test_a_number_is_read_with_no_option(load, path):
    prediction = load("digits").predict(path)
    assert (prediction.kind, prediction.text, prediction.warnings) == ("number", path.stem.partition("-")[2], [])
