"""Pages that do not lie as their template's reference does."""

import base64
import json

import cv2
import numpy as np
import pytest

from capsserve import CapsserveError
from tests.harness.camera import photograph
from tests.harness.filling import printed_fields
from tests.images.pages import blank, codes, print_text, scanned, write
from tests.support import DATA, EXAM, SAMPLES

TRUTH = json.loads((DATA / "form/truth.json").read_text())
WRITTEN = {(0, 0): "40", (3, 1): "72", (7, 0): "15", (11, 2): "93"}  # By row and column of the grid.


def grid(titled):
    page = blank(850, 1200)
    for row, column in np.ndindex(12, 3):
        cv2.rectangle(page, (80 + 230 * column, 180 + 75 * row), (310 + 230 * column, 255 + 75 * row), 1, 2)
    if titled:
        print_text(page, "Stock count, aisle 7B", 80, 70, 44)
    return page.clip(0, 1)


def filled(page):
    for (row, column), text in WRITTEN.items():
        write(page, text, 160 + 230 * column, 195 + 75 * row, 45, 45)
    return page


def grid_template(reference, grown=0):
    regions = [
        {
            "name": f"{row},{column}",
            "box": [80 + 230 * column - grown, 180 + 75 * row - grown, 230 + 2 * grown, 75 + 2 * grown],
        }
        for row, column in [*WRITTEN, (4, 1)]
    ]
    return {"reference": "data:image/png;base64," + base64.b64encode(scanned(reference)).decode(), "regions": regions}


def texts(prediction):
    assert prediction.error is None, prediction.error
    return [field.text for field in prediction.fields.values()]


VIEWS = {
    "shifted by a row": [(12, 75), (862, 75), (862, 1275), (12, 1275)],
    "skewed": [(40, 10), (889, 40), (847, 1239), (-2, 1209)],
    "small": [(150, 200), (745, 200), (745, 1040), (150, 1040)],
    "in perspective": [(130, 90), (820, 50), (890, 1250), (20, 1190)],
}


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("view", VIEWS)
def test_a_repeating_grid_is_read_from_any_side_and_boxes_are_in_the_picture(load, view, turns):
    corners = np.float32([(0, 0), (850, 0), (850, 1200), (0, 1200)])

    def seen(page):
        return np.rot90(
            cv2.warpPerspective(page, cv2.getPerspectiveTransform(corners, np.float32(VIEWS[view])), (900, 1300)), turns
        )

    picture = photograph(0.85 * seen(filled(grid(titled=True))), np.random.default_rng(turns))
    prediction = load("digits").predict(picture, template=grid_template(grid(titled=True)))
    assert texts(prediction) == [*WRITTEN.values(), ""]
    x, y, width, height = cv2.boundingRect(
        (seen(write(blank(850, 1200), "4", 160, 195, 45, 45)) > 0.3).astype(np.uint8)
    )
    left, top, across, down = prediction.fields["0,0"].boxes[0]
    assert (left + across / 2, top + down / 2) == pytest.approx((x + width / 2, y + height / 2), abs=8)


def test_a_bare_grid_is_aligned_too(load):
    page = np.roll(filled(grid(titled=False)), (28, -33), (0, 1))
    assert texts(load("digits").predict(scanned(page), template=grid_template(grid(titled=False)))) == [
        *WRITTEN.values(),
        "",
    ]


@pytest.mark.parametrize("grown", [-6, 0, 8])
def test_regions_may_lie_a_little_inside_or_outside_their_boxes_on_a_filled_reference(load, grown):
    reference = write(grid(titled=True), "888", 370, 495, 45, 45)
    prediction = load("digits").predict(scanned(filled(grid(titled=True))), template=grid_template(reference, grown))
    assert texts(prediction) == [*WRITTEN.values(), ""]


@pytest.mark.parametrize("name", ["skewed.jpg", "upside-down.jpg", "phone.jpg"])
def test_scans_and_photos_of_the_sample_form_are_read(load, name):
    fields, truth = load("digits").predict(DATA / "form" / name, template=EXAM / "exam.json").fields, TRUTH[name]
    assert [fields[key].text for key in ("student", "date", "mark", "question_1")] == [
        truth[key] for key in ("student_id", "date", "mark", "q1")
    ]
    assert (fields["mark"].value, fields["student"].value) == (float(truth["mark"]), None)
    assert fields["date"].value == "-".join(truth["date"].split("/")[::-1])


def test_another_page_is_a_mismatch_and_not_a_row_of_empty_fields(load):
    pages = [
        scanned(filled(grid(titled=True))),
        SAMPLES / "form.png",
        scanned(blank(900, 2)),
    ]
    predictions = load("digits").predict(pages, template=EXAM / "exam.json")
    assert [(each.error.code, each.fields) for each in predictions] == [("page_mismatch", None)] * 3


def test_a_field_that_the_photo_cuts_off_is_an_error(load):
    prediction = load("digits").predict(
        scanned(filled(grid(titled=True))[:1010]), template=grid_template(grid(titled=True))
    )
    assert (prediction.fields["11,2"].error.code, prediction.fields["7,0"].text) == ("region_outside", "15")


def test_without_a_reference_a_page_of_another_shape_gets_a_warning(load):
    template = grid_template(grid(titled=True)) | {"reference": None, "page_size": [850, 1200]}
    straight, sideways = load("digits").predict(
        [scanned(blank(425, 600)), scanned(blank(1200, 850))], template=template
    )
    assert (codes(straight), codes(sideways)) == ([], ["page_mismatch"])
    assert sideways.confidence <= 0.3


@pytest.mark.parametrize(
    ("reference", "cause"),
    [("lost.png", "lost.png, does not exist"), ("form.json", "is not an image"), ("data:,!", "is not base64")],
)
def test_a_bad_reference_is_named_before_any_page_is_read(load, tmp_path, reference, cause):
    (tmp_path / "form.json").write_text(
        json.dumps({"reference": reference, "regions": [{"name": "a", "box": [0, 0, 9, 9]}]})
    )
    with pytest.raises(CapsserveError, match=cause):
        load("digits").predict([], template=tmp_path / "form.json")


@pytest.mark.slow
@pytest.mark.parametrize(("form", "page"), [("a-blank.png", "a-filled.png"), ("b-blank.png", "b-filled.jpg")])
def test_the_worksheets_are_aligned_to_their_blanks_and_told_apart(load, large_data, form, page):
    folder = large_data / "data/forms"
    truth = [text for row in json.loads((folder / "values.json").read_text())[page] for text in row]
    answers = printed_fields(folder / form)[1 : 2 * len(truth) : 2]  # Each follows its prompt.
    regions = [{"name": str(index), "box": field.box, "digits": "number"} for index, field in enumerate(answers)]
    [other] = {"a-filled.png", "b-filled.jpg"} - {page}
    template = {"reference": str(folder / form), "regions": regions}
    own, foreign = load("digits").predict([folder / page, folder / other], template=template)
    assert foreign.error.code == "page_mismatch"
    assert np.mean(np.equal(texts(own), truth)) >= 0.85
