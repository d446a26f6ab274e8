"""One digit or one pair, on whatever page."""

import io
import subprocess
import tarfile

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import capsserve
from capsserve.evaluation.pairs import make_pairs
from capsserve.images.planes import rescale
from tests.harness.camera import EMPTY_KINDS, empty_page, enlarged, photograph
from tests.images.pages import blank, codes, number, scanned, signed, write
from tests.support import SAMPLES, encode, require_program

DIGITS = "0123456789"
RELEASE_1 = "e71ced0"


@pytest.fixture(scope="module")
def model(load):
    return load("digits")


def page_with(digit):
    return write(blank(300, 240), digit, 140, 60, height=110)


def shadowed(page):
    light = np.where(np.add.outer(np.arange(240), np.arange(300)) > 280, 0.45, 1.0)
    return 240 * (1 - 0.8 * page) * cv2.GaussianBlur(light, (0, 0), 14)


def vignetted(page):
    return 250 * (1 - 0.7 * page) * (1 - 0.65 * (np.hypot(*np.ogrid[-120:120, -150:150]) / 192) ** 2)


def coloured(page):
    return (1 - page[..., None]) * (250, 235, 120) + page[..., None] * (230, 60, 70)


def chalked(page):
    return (1 - page[..., None]) * (40, 75, 50) + page[..., None] * 220


def faint(page):
    return 225 - 22 * page + np.random.default_rng(0).normal(0, 1, page.shape)


def ruled(page):
    page[15::36] = np.maximum(page[15::36], 0.45)
    return 245 * (1 - page)


def squared(page):
    page[:, 11::36] = np.maximum(page[:, 11::36], 0.45)
    return ruled(page)


def specked(page):
    for centre in [(20, 30), (260, 200), (250, 40), (40, 210)]:
        cv2.circle(page, centre, 2, 1, -1)
    return 245 * (1 - page)


def beside_a_table(page):
    return 235 * (1 - cv2.fillConvexPoly(page, np.array([(265, 0), (299, 0), (299, 239), (250, 239)]), 0.75))


def on_a_table(page):
    return np.pad(235 * (1 - page), 90, constant_values=60)


def small_in_a_corner(page):
    return np.pad(240 * (1 - page), ((80, 1300), (1700, 60)), constant_values=240)


def cropped_to_the_ink(page):
    x, y, width, height = cv2.boundingRect((page > 0.5).view(np.uint8))
    return 255 * (1 - page[y : y + height, x : x + width])


def skipping(page):
    page[112:115] = 0
    return 255 * (1 - page)


LOOKS = [shadowed, vignetted, coloured, chalked, faint, ruled, squared, specked, beside_a_table, on_a_table]


@pytest.mark.parametrize("look", [*LOOKS, small_in_a_corner, cropped_to_the_ink, skipping])
def test_digits_are_found_whatever_the_page_looks_like(model, look):
    pictures = [encode(look(page_with(digit)).clip(0, 255).astype(np.uint8), "JPEG", quality=90) for digit in "02457"]
    assert [prediction.labels for prediction in model.predict(pictures)] == [[digit] for digit in "02457"]


def test_hair_thin_strokes_survive_in_a_large_picture(model):
    page = cv2.polylines(blank(2400, 1800), [np.array([(800, 400), (1500, 400), (1050, 1400)])], False, 1, 2)
    assert model.predict(scanned(page)).digits == [7]


@pytest.mark.parametrize("digit", DIGITS)
def test_a_lone_digit_of_an_eightieth_of_the_page_is_found(model, digit):
    page = write(blank(2400, 1800), digit, 310 + 171 * int(digit), 1500 - 133 * int(digit), height=30)
    assert model.predict(scanned(page)).labels == [digit]


def test_the_box_is_around_the_ink(model):
    page = page_with("4")
    [box] = model.predict(scanned(page)).boxes
    assert np.abs(np.subtract(box, cv2.boundingRect((page > 0.3).view(np.uint8)))).max() <= 3


@pytest.mark.parametrize("digits", ["auto", "row"])
@pytest.mark.parametrize("kind", EMPTY_KINDS)
def test_empty_pages_hold_no_digit(model, kind, digits):
    rng = np.random.default_rng(1)
    predictions = model.predict([empty_page(kind, rng) for _ in range(5)], digits)
    assert [(prediction.digits, prediction.error) for prediction in predictions] == [([], None)] * 5


def test_a_digit_demanded_of_an_empty_page_is_marked_as_a_guess(model):
    prediction = model.predict(scanned(blank(100, 100)), 1)
    assert (len(prediction.digits), prediction.confidence, codes(prediction)) == (1, 0, ["no_ink"])


def drawn(*strokes, pen=14):
    """With a mouse, on a canvas of 280 pixels."""
    return scanned(cv2.polylines(blank(280, 280), [np.reshape(stroke, (-1, 2)) for stroke in strokes], False, 1, pen))


@pytest.mark.parametrize("pen", [5, 16])
@pytest.mark.parametrize(
    ("digit", "strokes"),
    [
        (0, [(90, 50, 190, 50, 190, 230, 90, 230, 90, 50)]),
        (2, [(90, 50, 190, 50, 190, 140, 90, 140, 90, 230, 190, 230)]),
        (4, [(90, 50, 90, 140, 190, 140), (190, 50, 190, 230)]),
        (5, [(190, 50, 90, 50, 90, 140, 190, 140, 190, 230, 90, 230)]),
        (8, [(90, 50, 190, 50, 190, 230, 90, 230, 90, 50), (90, 140, 190, 140)]),
    ],
)
def test_square_digits_are_read(model, digit, strokes, pen):
    assert model.predict(drawn(*strokes, pen=pen)).digits == [digit]


@pytest.mark.parametrize("overhang", [0, 25])
def test_a_slashed_zero_is_zero(model, overhang):
    ring = cv2.ellipse2Poly((140, 140), (55, 90), 0, 0, 360, 10)
    prediction = model.predict(drawn(ring, (175, 70 - overhang, 105, 210 + overhang), pen=10))
    assert (prediction.digits, prediction.warnings) == ([0], [])


@pytest.mark.parametrize(
    "strokes",
    [
        [(50, 230, 70, 60, 140, 180, 210, 60, 230, 230)],
        [(80, 50, 80, 230), (200, 50, 80, 150, 200, 230)],
        [(70, 60, 210, 220), (210, 60, 70, 220)],
    ],
    ids=list("MKX"),
)
def test_writing_that_is_no_digit_is_not_surely_nothing(model, strokes):
    prediction = model.predict(drawn(*strokes))
    assert (prediction.digits, codes(prediction)) == ([], ["not_a_digit"])
    assert prediction.confidence <= 0.3


def test_a_blank_page_is_surely_nothing(model):
    assert model.predict(scanned(blank(280, 280))).confidence > 0.95


@pytest.mark.parametrize("text", ["-4", "+7", "-1"])
def test_a_sign_beside_a_digit_is_not_passed_over(model, text):
    assert model.predict(scanned(signed(text))).text == text
    prediction = model.predict(scanned(signed(text)), 1)
    assert codes(prediction) == ["not_a_digit"]
    assert prediction.confidence <= 0.3


@pytest.mark.parametrize(
    ("text", "pitch"), [("25", 36), ("00", 38), ("77", 50), ("11", 40), ("10", 45), ("41", 160), ("2077", 50)]
)
def test_digits_side_by_side_are_read_in_order_and_are_never_one_confident_digit(model, text, pitch):
    prediction = model.predict(scanned(number(text, pitch)))
    assert prediction.labels == list(text)
    assert prediction.kind == "number" or pitch > 100
    prediction = model.predict(scanned(number(text, pitch)), 1)
    assert codes(prediction) == ["several_digits"]
    assert prediction.confidence <= 0.3


def test_a_smaller_neighbour_is_not_dropped_as_a_speck(model):
    page = write(page_with("4"), "2", 250, 130, height=40)
    assert model.predict(scanned(page)).labels == ["4", "2"]
    assert codes(model.predict(scanned(page), 1)) == ["several_digits"]


def test_overlapping_pairs_survive_being_pictures(model, mnist):
    pairs, rng = make_pairs(mnist[0], mnist[1].astype(np.int64), 80, as_ink=True), np.random.default_rng(0)
    predictions = model.predict([enlarged(image, rng) for image in pairs.images], 2)
    assert (
        np.mean([sorted(p.digits) == sorted(truth) for p, truth in zip(predictions, pairs.labels, strict=True)]) > 0.85
    )


@given(
    digit=st.sampled_from(DIGITS),
    inverted=st.booleans(),
    margins=st.lists(st.integers(0, 250), min_size=4, max_size=4),
    scale=st.floats(0.4, 3),
)
def test_inversion_padding_and_scaling_keep_the_answer(model, digit, inverted, margins, scale):
    page = rescale(np.pad(write(blank(80, 70), digit, 40, 10), np.reshape(margins, (2, 2))), scale).clip(0, 1)
    assert model.predict(page if inverted else 1 - page).labels == [digit]


@given(st.integers(1, 300), st.integers(1, 300), st.integers(0, 2**16), st.sampled_from(["auto", "row"]))
def test_any_scribble_gets_an_answer(model, width, height, seed, digits):
    rng, page = np.random.default_rng(seed), blank(width, height)
    for _ in range(rng.integers(8)):
        start, end = (rng.random((2, 2)) * 1.2 * (width, height) - 5).astype(int).tolist()
        draw = cv2.line if rng.random() < 0.5 else cv2.rectangle
        draw(page, start, end, rng.uniform(0.1, 1), int(rng.integers(1, 7)))
    prediction = model.predict(photograph(page, rng) if seed % 2 else scanned(page), digits)
    assert prediction.error is None
    assert all(x >= 0 and y >= 0 and x + w <= width and y + h <= height for x, y, w, h in prediction.boxes)


@pytest.mark.slow
def test_real_handwriting_is_read(model, large_data):
    files = sorted((large_data / "data/handwriting").glob("*/*/*"))
    hits = np.array([p.labels == [file.parent.name] for p, file in zip(model.predict(files), files, strict=True)])
    assert hits.mean() >= 0.99
    assert hits[["phone-photos" in file.parts for file in files]].mean() >= 0.985


def test_thumbnails_cropped_to_the_edge_are_not_taken_for_empty(model, large_data):
    with np.load(large_data / "data/usps/train.npz") as usps:
        answers = model.predict(usps["images"][-1000:])
    assert sum(each.kind == "empty" for each in answers) <= 3


@pytest.mark.slow
def test_the_digits_bundle_of_release_1_still_reads_real_handwriting(large_data, tmp_path):
    command = [require_program("git"), "archive", f"{RELEASE_1}:capsserve/pretrained/digits"]
    archive = subprocess.run(command, cwd=SAMPLES.parent, capture_output=True, check=False)
    if archive.returncode:
        pytest.skip("this checkout lacks the history of release 1")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as bundle:
        bundle.extractall(tmp_path, filter="data")
    files = sorted((large_data / "data/handwriting").glob("*/*/*"))
    old = capsserve.load(tmp_path)
    assert np.mean([p.labels == [file.parent.name] for p, file in zip(old.predict(files), files, strict=True)]) >= 0.98
    assert old.predict(SAMPLES / "number.png", "row").text == "2077"
