import json

import cv2
import numpy as np
import pytest

from capsserve import CapsserveError
from tests.harness.camera import photograph
from tests.harness.composing import mnist_glyphs, numbers
from tests.images.pages import blank, codes, number, scanned, turned, write
from tests.support import SAMPLES, run_cli


@pytest.fixture(scope="module")
def model(load):
    return load("digits")


@pytest.mark.parametrize("text", ["2077", "007", "1111", "5", "9876543210"])
def test_a_row_is_read_left_to_right(model, text):
    prediction = model.predict(scanned(number(text)), "row")
    assert (prediction.text, prediction.labels, prediction.digits) == (text, list(text), list(map(int, text)))
    assert prediction.warnings == []
    centres = [x + width / 2 for x, _, width, _ in prediction.boxes]
    assert centres == pytest.approx([55 + 50 * index for index in range(len(text))], abs=3)
    assert len(prediction.digit_confidences) == len(text)
    assert 0.5 < prediction.confidence <= min(prediction.digit_confidences)


@pytest.mark.parametrize("text", ["111", "717", "10"])
def test_a_row_may_be_cropped_to_its_ink(model, text):
    assert model.predict(scanned(number(text)[30:80, 36:-36]), "row").text == text


@pytest.mark.parametrize("degrees", [-14, 10])
def test_a_slanted_line_is_followed(model, degrees):
    prediction = model.predict(scanned(turned(number("48305926"), degrees)), "row")
    assert (prediction.text, prediction.warnings) == ("48305926", [])


def test_a_small_number_is_found_in_a_large_photo(model):
    page = write(blank(2400, 1800), "60214", 1500, 500, 70, 70)
    prediction = model.predict(photograph(0.8 * page, np.random.default_rng(0)), "row")
    assert prediction.text == "60214"
    assert prediction.boxes[0][1] == pytest.approx(500, abs=6)


def test_strokes_of_one_digit_are_joined(model):
    page = write(blank(260, 110), "3  8", 50, 30)
    five = np.array([(90, 32), (88, 52), (102, 50), (111, 60), (109, 74), (98, 80), (87, 76)])
    cv2.polylines(page, [five], False, 1, 3)
    cv2.line(page, (99, 31), (122, 29), 1, 3)  # Its bar, apart from it.
    cv2.polylines(page, [np.array([(145, 30), (136, 60), (156, 60)])], False, 1, 3)
    cv2.line(page, (162, 32), (161, 80), 1, 3)  # A 4 whose stem does not meet the rest.
    assert model.predict(scanned(page), "row").text == "3548"


@pytest.mark.parametrize("text", ["30", "00", "283"])
def test_touching_digits_are_told_apart(model, text):
    assert model.predict(scanned(number(text, pitch=36)), "row").text == text


@pytest.mark.parametrize("text", ["77", "777"])
def test_sevens_whose_bars_join_are_not_taken_for_ones_under_a_line(model, text):
    assert model.predict(scanned(number(text, pitch=34)), "row").text == text


def test_an_overlapping_pair_is_read_from_the_left(model):
    assert model.predict(SAMPLES / "overlap.png", "row").text == "43"


@pytest.mark.parametrize(
    "stroke",
    [[(130, 78), (131, 78)], [(120, 56), (140, 56)], [(132, 76), (127, 88)], [(141, 20), (119, 90)]],
    ids=["point", "dash", "comma", "slash"],
)
def test_other_marks_give_a_warning_and_no_digit(model, stroke):
    page = cv2.line(write(blank(260, 110), "40 58", 40, 30, 45), *stroke, 1, 4)
    prediction = model.predict(scanned(page), "row")
    assert (prediction.text, codes(prediction)) == ("4058", ["not_a_digit"])
    assert "after digit 2" in prediction.warnings[0].message
    assert prediction.confidence <= 0.3


def test_the_first_of_two_lines_is_read_with_a_warning(model):
    page = write(write(blank(300, 200), "482", 60, 25), "9035", 60, 105)
    prediction = model.predict(scanned(page), "row")
    assert (prediction.text, codes(prediction)) == ("482", ["several_lines"])


def test_a_row_holds_at_most_64_digits(model):
    text = "0123456789" * 20
    longest, longer, far_longer = model.predict([scanned(number(text[:count])) for count in (64, 65, 200)], "row")
    assert longest.text == text[:64]
    assert longer.error.code == far_longer.error.code == "too_many_digits"


def test_rows_do_not_disturb_each_other(model):
    pictures = [scanned(number("42")), b"no picture", scanned(blank(90, 60)), scanned(number("30", 36))]
    together = model.predict(pictures, "row")
    assert [prediction.text for prediction in together] == ["42", None, "", "30"]
    for prediction, picture in zip(together, pictures, strict=True):
        assert prediction.confidence == pytest.approx(model.predict(picture, "row").confidence, abs=1e-4)


def test_extras_come_for_each_digit(model):
    prediction = model.predict(scanned(number("305")), "row", poses=True, reconstructions=True, crop=True)
    assert prediction.poses.shape == (3, 16)
    assert prediction.reconstructions.shape == (3, 1, 36, 36)
    assert prediction.crop.shape == (1, 36, 3 * 36)


def test_a_model_for_single_digits_reads_rows_and_one_for_pairs_does_not(load):
    assert load("capsnet-mnist").predict(scanned(number("2077")), "row").text == "2077"
    with pytest.raises(CapsserveError, match="does not read digits=row"):
        load("capsnet-multimnist").predict(scanned(number("2077")), "row")


def test_the_command_prints_the_text(tmp_path):
    (tmp_path / "n.png").write_bytes(scanned(number("007")))
    assert json.loads(run_cli("predict", tmp_path / "n.png", "--digits", "row", "--json").stdout)["text"] == "007"


@pytest.mark.slow
@pytest.mark.parametrize(("layout", "least"), [("apart", 0.95), ("boxes", 0.92), ("comb", 0.92), ("touching", 0.85)])
def test_composed_rows_are_read(model, mnist, layout, least):
    pictures, texts = numbers(mnist_glyphs(*mnist), layout, 300)
    assert np.mean([p.text == text for p, text in zip(model.predict(pictures, "row"), texts, strict=True)]) >= least
