"""Rows read by a model for single symbols: `numbers` locates them, and the model says what each is."""

import cv2
import numpy as np
import pytest

import capsserve
from tests.images.pages import blank, codes, number, scanned, signed, write
from tests.support import run_cli


def symbol(name, random):
    page = blank(90, 90)
    jitter = random.integers(-3, 4, 4).tolist()
    if name == "minus":
        return cv2.line(
            page, (22 + jitter[0], 45 + jitter[1]), (66 + jitter[2], 45 + jitter[3]), 1, int(random.integers(3, 9))
        )
    if name == "triangle":
        return cv2.polylines(
            page, [np.array([(20, 70), (45, 20), (70, 70)]) + random.integers(-3, 4, (3, 2))], True, 1, 3
        )
    return write(page, name, 45, 20 + jitter[0], height=50 + jitter[1])


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("own"), np.random.default_rng(0)
    for name in ["0", "4", "7", "minus", "triangle"]:
        (folder / "data" / name).mkdir(parents=True)
        for index in range(12):
            (folder / "data" / name / f"{index}.png").write_bytes(scanned(symbol(name, random)))
    result = run_cli("train", "fine-tune", "--data", folder / "data", "--set", "steps=60", "--out", folder / "model")
    assert result.returncode == 0, result.stderr
    return capsserve.load(folder / "model")


@pytest.mark.slow
@pytest.mark.parametrize("digits", ["row", "number"])
def test_a_sign_that_the_model_was_trained_on_is_kept(own, digits):
    prediction = own.predict(scanned(signed("-407")), digits)
    assert (prediction.labels, prediction.warnings) == (["minus", "4", "0", "7"], [])
    assert prediction.digits == [own.labels.index(label) for label in prediction.labels]


@pytest.mark.slow
def test_a_lone_dash_of_its_own_is_no_empty_picture(own):
    pictures = [scanned(symbol("minus", np.random.default_rng(1))), scanned(blank(90, 90))]
    assert [each.labels for each in own.predict(pictures)] == [["minus"], []]


@pytest.mark.slow
def test_a_class_that_the_line_reader_never_saw_is_located(own):
    page = number("4 7", pitch=70)
    page[10:100, 90:180] += symbol("triangle", np.random.default_rng(1))
    assert own.predict(scanned(page.clip(0, 1)), "row").labels == ["4", "triangle", "7"]


@pytest.mark.slow
def test_a_sign_that_it_lacks_is_still_left_out(own):
    prediction = own.predict(scanned(signed("40.7")), "row")
    assert (prediction.text, codes(prediction)) == ("407", ["not_a_digit"])
