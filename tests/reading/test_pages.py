"""With no option, a picture is a page of whatever numbers it holds."""

import json

import cv2
import numpy as np
import pytest

from capsserve.images import looks
from capsserve.images.crops import Line
from capsserve.images.rows import rows_of
from tests.harness.camera import photograph
from tests.harness.collected_pages import count_on_notary_pages
from tests.images.pages import blank, codes, form, print_text, scanned, signed, table, turned, write
from tests.support import SAMPLES, run_cli

ROWS = [["27", "405", "3"], ["4827", "52", "73"], ["8", "390", "2045"], ["735", "24", "57"]]
TEXT = "\n".join("\t".join(row) for row in ROWS)


@pytest.fixture(scope="module")
def model(load):
    return load("digits")


def test_each_kind_of_picture_names_itself(model):
    pictures = [scanned(blank(200, 100)), *(SAMPLES / f"{name}.png" for name in ("seven", "overlap", "number", "form"))]
    answers = model.predict(pictures)
    assert [each.kind for each in answers] == ["empty", "digit", "overlap", "number", "page"]
    assert [each.text for each in answers] == ["", "7", "".join(answers[2].labels), "2077", "04829\n3"]
    form = model.predict(SAMPLES / "form.png", template=SAMPLES / "form.json")
    assert (form.kind, form.text, form.digits) == ("form", "", [])


@pytest.mark.parametrize("ruled", [True, False], ids=["ruled", "unruled"])
def test_a_table_is_read_row_by_row(model, ruled):
    page = model.predict(scanned(table(ROWS, ruled)))
    assert (page.kind, page.text, page.warnings) == ("page", TEXT, [])
    assert page.labels == [digit for digit in TEXT if digit.isdigit()]
    assert page.boxes == [box for number in page.numbers for box in number.boxes]
    assert page.confidence == pytest.approx(np.prod([number.confidence for number in page.numbers]), abs=0.02)
    centres = [(x + width / 2, y + height / 2) for x, y, width, height in (number.box for number in page.numbers)]
    np.testing.assert_allclose(centres, [(120 + 160 * c, 72 + 64 * r) for r in range(4) for c in range(3)], atol=8)
    assert [each["text"] for each in json.loads(json.dumps(page.to_dict()))["numbers"]] == TEXT.split()


@pytest.mark.parametrize(("quarters", "warning"), [(1, "sideways"), (2, "upside_down"), (3, "sideways")])
def test_a_page_is_read_whichever_way_it_lies(model, quarters, warning):
    pixels = np.rot90(table(ROWS), quarters)
    page = model.predict(scanned(pixels))
    assert (page.text, codes(page)) == (TEXT, [warning])
    assert all(pixels[y : y + height, x : x + width].mean() > 0.1 for x, y, width, height in page.boxes)


@pytest.mark.parametrize("degrees", [-25, 4, 14])
def test_a_photographed_page_may_be_askew(model, degrees):
    assert model.predict(photograph(0.8 * turned(table(ROWS), degrees), np.random.default_rng(0))).text == TEXT


@pytest.mark.parametrize("digits", ["auto", "number"])
@pytest.mark.parametrize("quarters", [1, 3])
def test_a_sideways_line_is_read(model, quarters, digits):
    prediction = model.predict(scanned(np.rot90(signed("274.35"), quarters)), digits)
    assert (prediction.text, codes(prediction)) == ("274.35", ["sideways"])


def test_a_gap_after_a_comma_is_no_sure_end_of_a_number(model):
    def with_gap(pixels):
        return model.predict(scanned(np.hstack([signed("27,")[:, :150], blank(pixels, 110), signed("405")])))

    parted = [answer for answer in map(with_gap, range(0, 70, 10)) if answer.kind == "page"]
    for answer in parted:
        assert [(codes(each), each.confidence <= 0.3) for each in answer.numbers] == [(["gap"], True)] * 2
    assert parted
    assert [(each.text, codes(each)) for each in with_gap(250).numbers] == [("27,", []), ("405", [])]


def test_a_page_may_mix_sizes(model):
    page = write(write(blank(2000, 1500), "275", 500, 150, 170, 190), "4827", 900, 1100, 22, 24)
    assert model.predict(scanned(page)).text == "275\n4827"


def test_small_numbers_beside_a_close_up_are_not_dropped(model):
    page = write(write(blank(800, 600), "47", 250, 60, 200, 230), "5823", 560, 500, 14, 15)
    assert model.predict(scanned(page)).text == "47\n5823"


def test_a_region_that_reads_whatever_is_there_warns_of_a_second_line(model):
    page = write(write(blank(300, 200), "482", 60, 25), "9035", 60, 105)
    template = {"regions": [{"name": "a", "box": [0, 0, 300, 200], "digits": "auto"}]}
    assert codes(model.predict(scanned(page), template=template)) == ["several_lines"]


def test_printed_words_are_passed_over_and_a_comb_is_one_number(model):
    page = np.pad(form("40759", "cells"), ((70, 20), (20, 20)))
    assert model.predict(scanned(print_text(page, "Please write clearly", 40, 25, 28))).text == "40759"


def test_writing_too_small_to_read_is_no_sure_blank(model):
    page = write(blank(240, 160), "482735", 100, 70, 6, 6)
    prediction = model.predict(scanned(page))
    assert prediction.text == "482735" or prediction.confidence < 0.9


def test_a_page_does_not_depend_on_its_batch_mates(model):
    pictures = [scanned(table(ROWS)), SAMPLES / "seven.png", scanned(table(ROWS[::-1], False)[::-1, ::-1])]
    for picture, shared in zip(pictures, model.predict(pictures), strict=True):
        alone = model.predict(picture)
        assert (shared.text, shared.boxes) == (alone.text, alone.boxes)
        assert shared.confidence == pytest.approx(alone.confidence, abs=1e-3)


def test_too_many_numbers_are_refused_before_any_is_read(model, monkeypatch):
    monkeypatch.setattr(looks, "MAX_NUMBERS", 11)
    assert model.predict(scanned(table(ROWS))).error.code == "too_many_numbers"


@pytest.mark.slow
def test_a_page_of_two_thousand_numbers_is_read(model):
    rows = [[ROWS[(row + column) % 4][1] for column in range(25)] for row in range(80)]
    page = model.predict(scanned(cv2.resize(table(rows), None, fx=0.6, fy=0.6, interpolation=cv2.INTER_AREA)))
    assert [line.split("\t") for line in page.text.split("\n")] == rows


def test_a_plain_field_keeps_its_signs(model):
    template = {"regions": [{"name": "price", "box": [0, 0, 320, 110]}]}
    assert model.predict(scanned(signed("12.50")), template=template).fields["price"].text == "12.50"


def test_a_line_reader_and_a_model_for_single_digits_read_pages_too(load):
    assert [load(name).predict(scanned(table(ROWS))).text for name in ("numbers", "capsnet-mnist")] == [TEXT] * 2


def test_rows_follow_a_page_that_bends():
    lines = [Line(60 * column, 30 * row + 0.6 * column**2, 40, 20) for column in range(9) for row in range(3)]
    assert rows_of(lines) == [list(range(row, 27, 3)) for row in range(3)]


def test_the_commands_give_a_page_its_text(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/page.png").write_bytes(scanned(table(ROWS)))
    (tmp_path / "in/cross.png").write_bytes(scanned(cv2.drawMarker(blank(99, 99), (50, 50), 1, 1, 50, 5)))
    printed = run_cli("predict", tmp_path / "in/page.png").stdout
    assert "page.png: 12 numbers" in printed
    assert [line.replace("|", " ").split() for line in printed.splitlines()[2:-1]] == list(
        map(str.split, TEXT.splitlines())
    )
    summary = json.loads(run_cli("score", tmp_path / "in", "--out", tmp_path / "out.jsonl", "--json").stdout)
    rows = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert (rows[1]["kind"], rows[1]["text"]) == ("page", TEXT)
    assert summary["doubtful"] == sum(any(n["confidence"] < 0.9 for n in row.get("numbers", [row])) for row in rows) > 0


@pytest.mark.slow
def test_numbers_are_told_from_words_on_pages_that_were_not_trained_on(model, large_data):
    counts = count_on_notary_pages(model, large_data / "data")
    assert counts.found >= 0.95 * counts.numbers
    assert counts.right >= 0.86 * counts.numbers
    assert counts.taken_for_numbers < 0.03 * counts.word_lines
