"""Forms as people really fill them in. See tests/data/README.md."""

import io
import json

import numpy as np
import pytest
from PIL import Image

from tests.harness.answer_sheets import read_answer_sheets
from tests.harness.composing import mnist_glyphs
from tests.harness.filling import printed_fields
from tests.harness.situations import CUT_OUT, ON_THE_SLIP, outcomes
from tests.images.pages import codes
from tests.support import DATA, EXAM, run_cli

FIELDS = DATA / "fields"


@pytest.fixture(scope="module")
def read(load):
    def fields_of(name, template):
        answer = load("digits").predict(FIELDS / name, template=FIELDS / template)
        assert answer.error is None
        return list(answer.fields.values())

    return fields_of


@pytest.mark.parametrize(
    ("name", "template", "values"),
    [
        ("overflow-pastwall-00.jpg", "overflow.json", [2139, 902]),
        ("overflow-lowoverempty-08.jpg", "overflow.json", [3729, None]),
        ("brackets-brackets-04.jpg", "brackets.json", [-309]),
        ("brackets-brackets-13.jpg", "brackets.json", [-747]),
        ("fractions-slanted-15.jpg", "fractions.json", [2.5]),
        ("fractions-stacked-19.jpg", "fractions.json", [4.25]),
        ("bent-page-folded-10.jpg", "bent-page.json", [16, 814]),
        ("bent-page-folded-13.jpg", "bent-page.json", [49, 690]),
        ("correction-above-00.jpg", "correction.json", [609]),
        ("correction-above-14.jpg", "correction.json", [274]),
        ("drop-out-form-dropped-00.jpg", "drop-out-form.json", [76, 484]),
        ("drop-out-form-dropped-01.jpg", "drop-out-form.json", [93, 546]),
        ("thousands.png", "thousands.json", [12000]),
        ("birth.png", "birth.json", ["1958-03-14"]),
    ],
)
def test_a_field_has_its_value(read, name, template, values):
    assert [field.value for field in read(name, template)] == values


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("highlighter-pink-02.jpg", "4209"),
        ("highlighter-pink-17.jpg", "1336"),
        ("stamp-red-05.jpg", "2389"),
        ("stamp-redonblue-10.jpg", "2438"),
        ("wide-gaps-fourdigits-00.jpg", "90780"),
        ("wide-gaps-fourdigits-16.jpg", "10353"),
    ],
)
def test_a_number_is_read_whole_and_without_what_lies_over_it(load, name, text):
    assert load("digits").predict(FIELDS / name, "number").text == text


@pytest.mark.parametrize(
    ("name", "template", "text", "code"),
    [
        ("trailing-minus.png", "trailing-minus.json", "45.00-", "ambiguous_value"),
        ("feb31.png", "feb31.json", "31/02/2026", "invalid_value"),
    ],
)
def test_no_value_is_a_guess(read, name, template, text, code):
    [field] = read(name, template)
    assert (field.text, field.value, codes(field)) == (text, None, [code])


@pytest.mark.parametrize("name", ["check-box-tick-13.jpg", "check-box-tick-14.jpg"])
def test_a_tick_checks_its_box_and_is_no_number(load, read, name):
    [field] = read(name, "check-box.json")
    assert field.text != "1" or field.warnings
    boxes = [each.box for each in printed_fields(FIELDS / "blank.png") if each.type == "checkbox"]
    regions = [{"name": str(place), "box": list(box), "type": "checkbox"} for place, box in enumerate(boxes)]
    answer = load("digits").predict(
        FIELDS / name, template={"reference": str(FIELDS / "blank.png"), "regions": regions}
    )
    assert [(each.text, each.value, each.confidence > 0.9) for each in answer.fields.values()] == [
        ("X", True, True),
        ("", False, True),
    ]


@pytest.mark.parametrize(("name", "flagged"), [("cut-right.png", ["cut_off"] * 2), ("comb-gap.png", ["gap"])])
def test_a_field_that_may_lack_a_digit_says_so(read, name, flagged):
    assert [code for field in read(name, EXAM / "exam.json")[:2] for code in codes(field)[:1]] == flagged


def test_a_point_that_is_hidden_in_a_digit_costs_nothing_where_the_decimals_are_known(load):
    region = {"name": "fee", "box": [0, 0, 700, 130], "type": "decimal", "decimals": 2}
    field = load("digits").predict(FIELDS / "touching-point.png", template={"regions": [region]}).fields["fee"]
    assert (field.value, field.confidence > 0.9) == (12.5, True)


def test_a_page_with_other_print_is_not_taken_for_the_form(load):
    first, second = (
        load("digits").predict(FIELDS / "two-page-form-continued-02.pdf", template=FIELDS / "two-page-form.json").pages
    )
    assert ([field.text for field in first.fields.values()], first.warnings) == (["59", "969"], [])
    for page in (second, load("digits").predict(FIELDS / "other-form.png", template=EXAM / "exam.json")):
        assert "page_mismatch" in codes(page)
        assert max(field.confidence for field in page.fields.values()) < 0.5


def test_a_blank_back_is_no_failure(tmp_path):
    front = Image.open(DATA / "form/skewed.jpg")
    front.save(scan := io.BytesIO(), "PDF", save_all=True, append_images=[Image.new("L", front.size, 246)])
    (tmp_path / "duplex.pdf").write_bytes(scan.getvalue())
    result = run_cli("score", tmp_path / "duplex.pdf", "--template", EXAM / "exam.json", "--out", tmp_path / "r.jsonl")
    assert result.returncode == 0, result.stderr
    back = json.loads((tmp_path / "r.jsonl").read_text().splitlines()[1])
    assert ([each["code"] for each in back["warnings"]], back["error"]) == (["blank_page"], None)


@pytest.mark.slow
def test_each_situation_is_mostly_right_and_seldom_wrong_in_silence(load, mnist):
    glyphs, count = mnist_glyphs(*mnist), 10
    shares = {
        situation.__name__: np.mean(
            [(each.right, each.sure and not each.right) for each in outcomes(load("digits"), situation, glyphs, count)],
            axis=0,
        )
        for situation in (*ON_THE_SLIP, *CUT_OUT)
    }
    right, silent = np.mean(list(shares.values()), axis=0)
    assert (right >= 0.85, silent < 0.02) == (True, True), shares
    assert min(each[0] for each in shares.values()) >= 0.7, shares


@pytest.mark.slow
def test_collected_check_boxes(load, large_data):
    right, sure = read_answer_sheets(load("digits"), large_data / "data")
    assert right.mean() >= 0.995
    assert right[sure].all()


@pytest.mark.slow
def test_the_empty_cells_of_a_real_mark_sheet_are_sure(load, large_data):
    sheet = large_data / "data/tables/photo-3.jpg"
    marks = [cell for row in load("digits").predict(sheet).tables[0].rows[1:] for cell in row[2:]]
    regions = [{"name": str(place), "box": cell.box} for place, cell in enumerate(marks)]
    empty = [
        each for each in load("digits").predict(sheet, template={"regions": regions}).fields.values() if not each.text
    ]
    assert len(empty) > 100
    assert np.mean([each.confidence < 0.9 for each in empty]) < 0.03
