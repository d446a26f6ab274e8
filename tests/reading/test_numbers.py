"""`digits="number"`, and what the line reader adds to rows."""

import json
import shutil

import cv2
import numpy as np
import pytest

import capsserve
from capsserve import CapsserveError
from capsserve.bundle import PRETRAINED
from capsserve.evaluation.label_files import read_labels
from capsserve.evaluation.numbers import compare
from tests.images.pages import blank, codes, form, number, scanned, signed, write
from tests.support import SAMPLES, run_cli


@pytest.fixture(scope="module")
def model(load):
    return load("digits")


@pytest.mark.parametrize("text", ["12.50", "3,75", "-408", "+36", "24/06", "10:45", "$520", "1,250.00", "70-31"])
def test_a_number_keeps_its_signs(model, text):
    prediction = model.predict(scanned(signed(text)), "number")
    digits = [character for character in text if character.isdigit()]
    assert (prediction.text, prediction.labels, prediction.warnings) == (text, digits, [])
    assert prediction.digits == list(map(int, digits))
    assert len(prediction.boxes) == len(prediction.digit_confidences) == len(digits)
    assert prediction.boxes == sorted(prediction.boxes)
    assert 0.5 < prediction.confidence <= min(prediction.digit_confidences)


def test_light_writing_on_a_dark_ground_is_read(model):
    assert model.predict(scanned(1 - number("5093")), "number").text == "5093"


@pytest.mark.parametrize(("side", "height"), [(1200, 30), (3000, 40)])
def test_a_small_number_on_a_large_page_is_read(model, side, height):
    page = write(blank(side, side * 3 // 4), "4827", side // 3, side // 2, height, height)
    assert model.predict(scanned(page), "number").text == "4827"


def test_only_an_empty_picture_is_surely_empty(model):
    letters = cv2.polylines(
        blank(300, 110),
        [
            np.array(
                [
                    (40, 80),
                    (48, 30),
                    (62, 65),
                    (76, 30),
                    (84, 80),
                    (100, 30),
                    (110, 80),
                    (122, 45),
                    (134, 80),
                    (146, 30),
                ]
            )
        ],
        False,
        1,
        3,
    )
    empty, written = model.predict([scanned(blank(300, 110)), scanned(letters)], "number")
    assert (empty.text, empty.warnings) == ("", [])
    assert empty.confidence > 0.95
    assert written.confidence < 0.5


def test_a_crossed_box_is_left_out(model):
    page = form("47 2", "cells")
    for start, end in [((172, 30), (218, 80)), ((218, 30), (172, 80))]:
        cv2.line(page, start, end, 1, 3)
    prediction = model.predict(scanned(page), "number")
    assert (prediction.text, codes(prediction)) == ("472", ["crossed_out"])


def test_an_upside_down_line_is_turned_round(model):
    prediction = model.predict(scanned(number("27435")[::-1, ::-1]), "number")
    assert (prediction.text, codes(prediction)) == ("27435", ["upside_down"])
    assert prediction.boxes == sorted(prediction.boxes, reverse=True)


@pytest.mark.parametrize("backend", ["onnxruntime", "torch"])
def test_lines_of_different_widths_share_a_batch(load, backend):
    model = load("digits", backend)
    texts = ["7", "0123456789" * 3, "52", "9081726354"]
    pictures = [scanned(number(text)) for text in texts]
    assert [each.text for each in model.predict(pictures, "row")] == texts
    for digits in ("number", "row"):
        for picture, shared in zip(pictures, model.predict(pictures, digits), strict=True):
            alone = model.predict(picture, digits)
            assert (shared.text, shared.boxes) == (alone.text, alone.boxes)
            assert shared.confidence == pytest.approx(alone.confidence, abs=1e-4)


@pytest.mark.parametrize("shape", [(1, 1), (1, 3000), (3000, 2), (5, 5)])
def test_a_picture_of_any_shape_gets_an_answer(model, shape):
    pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    prediction = model.predict([pixels], "number")[0]
    assert prediction.error is None
    assert prediction.text == "" or prediction.confidence < 0.5


def test_a_line_reader_can_be_named_in_the_defaults_place(tmp_path):
    model = capsserve.load(shutil.copytree(PRETRAINED / "numbers", tmp_path / "mine"))
    prediction = model.predict(scanned(signed("12.50")), poses=True, crop=True)
    assert (prediction.text, prediction.digits) == ("12.50", [1, 2, 5, 0])
    assert (prediction.poses.shape, prediction.crop.shape[:2]) == ((4, 8), (1, 32))
    fields = model.predict(SAMPLES / "form.png", template=SAMPLES / "form.json").fields
    assert {name: field.text for name, field in fields.items()} == {"postcode": "04829", "grade": "3"}
    with pytest.raises(CapsserveError, match="does not read digits=2"):
        model.predict(SAMPLES / "overlap.png", 2)


def test_the_finder_alone_reads_nothing(load):
    with pytest.raises(CapsserveError, match="use digits or numbers"):
        load("finder").predict(SAMPLES / "seven.png")


def test_a_model_for_single_digits_leaves_the_signs_to_the_line_reader(load):
    prediction = load("capsnet-mnist").predict(scanned(signed("12.50")), "number", poses=True)
    assert (prediction.text, prediction.digits, prediction.poses.shape) == ("12.50", [1, 2, 5, 0], (4, 16))


@pytest.mark.parametrize("kind", ["cells", "comb", "line"])
def test_a_model_for_single_digits_is_shown_no_form(load, kind):
    assert load("capsnet-mnist").predict(scanned(form("40719", kind, drop=8)), "row").text == "40719"


def test_a_region_may_hold_a_number(model):
    template = {"regions": [{"name": "price", "box": [0, 0, 320, 110], "digits": "number", "length": 4}]}
    prediction = model.predict(scanned(signed("12.50")), template=template)
    assert (prediction.fields["price"].text, prediction.warnings) == ("12.50", [])


def test_the_commands_take_number(tmp_path):
    (tmp_path / "in/-4.08").mkdir(parents=True)
    (tmp_path / "in/-4.08/n.png").write_bytes(scanned(signed("-4.08")))
    assert "n.png: -4.08 " in run_cli("predict", tmp_path / "in/-4.08/n.png", "--digits", "number").stdout
    result = run_cli("score", tmp_path / "in", "--digits", "number", "--out", tmp_path / "out.csv", "--json")
    assert json.loads(result.stdout)["accuracy"] == 1
    assert ",'-4.08," in (tmp_path / "out.csv").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "least", "least_when_sure"), [("cheques", 0.88, 0.98), ("amounts", 0.92, 0.98), ("register", 0.86, 0.97)]
)
def test_collected_numbers_are_read_with_honest_confidence(model, large_data, name, least, least_when_sure):
    pictures = read_labels(large_data / "data/numbers" / name / "labels.csv")
    result = compare(name, pictures, model.predict([each.path for each in pictures], "number"))
    assert 1 - result.error >= least
    assert result.coverage(0.9).accuracy >= least_when_sure
