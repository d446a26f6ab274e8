import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from tests.harness.camera import photograph
from tests.images.pages import blank, form, print_frame, scanned, turned, write

KINDS = ["boxes", "cells", "rounded", "comb", "line", "dashed"]


@pytest.fixture(scope="module")
def model(load):
    return load("digits")


@pytest.mark.parametrize("drop", [0, 12], ids=["clear", "touching"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_number_is_read_in_its_frame(model, kind, drop):
    prediction = model.predict(scanned(form("4071 9", kind, drop)), "row")
    assert (prediction.text, prediction.warnings) == ("40719", [])


@pytest.mark.parametrize("digits", ["auto", 1])
@pytest.mark.parametrize("kind", KINDS)
def test_one_digit_is_read_in_its_frame(model, kind, digits):
    pictures = [scanned(form(digit, kind, drop)) for digit in "0147" for drop in (0, 12)]
    assert [prediction.labels for prediction in model.predict(pictures, digits)] == [[digit] for digit in "00114477"]


@pytest.mark.parametrize("digits", ["auto", "row"])
@pytest.mark.parametrize("kind", KINDS)
def test_an_empty_frame_is_empty(model, kind, digits):
    pages = [form(" ", kind), form("    ", kind), form("   ", kind, level=0.4)]
    pictures = [*map(scanned, pages), photograph(turned(pages[1], 3), np.random.default_rng(0))]
    assert [(each.digits, each.warnings) for each in model.predict(pictures, digits)] == [([], [])] * 4


@pytest.mark.parametrize("kind", ["boxes", "cells", "comb", "line"])
@pytest.mark.parametrize("degrees", [-7, 2])
def test_a_photographed_form_may_be_turned(model, kind, degrees):
    picture = photograph(turned(0.9 * form("52830", kind, 6), degrees), np.random.default_rng(0))
    assert model.predict(picture, "row").text == "52830"


@pytest.mark.parametrize(
    "crop", [np.s_[19:92, 19:302], np.s_[16:95, 16:305], np.s_[10:100, 26:295], np.s_[24:100, 10:310]], ids=str
)
def test_a_crop_may_follow_or_cut_the_frame(model, crop):
    assert model.predict(scanned(form("2107", "cells")[crop]), "row").text == "2107"


def test_a_box_may_be_the_rim_of_the_picture(model):
    pictures = [scanned(form(digit, "cells")[19:92, 19:92]) for digit in "18 "]
    assert [prediction.labels for prediction in model.predict(pictures)] == [["1"], ["8"], []]


def test_a_form_may_be_seen_in_perspective(model):
    page = form("63905", "cells")
    corners = np.float32([(0, 0), (390, 0), (390, 120), (0, 120)])
    view = cv2.getPerspectiveTransform(corners, np.float32([(10, 6), (380, 0), (390, 120), (0, 112)]))
    assert model.predict(scanned(cv2.warpPerspective(page, view, (390, 120))), "row").text == "63905"


def test_pencil_is_kept_in_a_black_frame(model):
    page = np.maximum(form("   ", "cells"), 0.25 * write(blank(250, 120), "358", 55, 30, 70))
    assert model.predict(scanned(page), "row").text == "358"


def test_tall_ones_are_not_walls(model):
    page = print_frame(blank(250, 120), "cells", 3)
    for x in (55, 125, 195):
        cv2.line(page, (x, 26), (x, 84), 1, 3)
    assert model.predict(scanned(page), "row").text == "111"


@pytest.mark.parametrize("size", [28, 60, 150])
def test_straight_strokes_of_printed_digits_are_not_frames(model, size):
    def printed(text):
        page = Image.new("L", (size * len(text), 2 * size), 255)
        ImageDraw.Draw(page).text((page.width / 2, size), text, 0, ImageFont.load_default(size), "mm")
        return page

    assert [p.labels for p in model.predict(map(printed, "0123456789"))] == [[digit] for digit in "0123456789"]
    assert model.predict(printed("2247501"), "row").text == "2247501"
