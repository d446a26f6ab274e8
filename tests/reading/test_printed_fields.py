"""`capsserve template`."""

import json

import cv2
import pytest
from PIL import Image

from tests.harness.filling import printed_fields
from tests.images.pages import blank, print_frame, print_text, scanned
from tests.support import DATA, EXAM, assert_one_line_error, run_cli


def test_each_kind_of_field_is_found_once_in_reading_order():
    page = cv2.rectangle(blank(1240, 1754), (30, 30), (1210, 1720), 1, 3)
    for row, kind in enumerate(["cells", "boxes", "rounded", "comb", "line"]):
        print_frame(page, kind, 4, x=200, y=200 + 200 * row, side=60, level=0.4)
    cv2.rectangle(page, (700, 202), (1000, 262), 1, 2)
    print_text(page, "DO NOT FOLD", 100, 1450, 60)
    fields = printed_fields(scanned(page.clip(0, 1)))
    assert [(field.cells, field.empty) for field in fields] == [(count, True) for count in (4, 1, 4, 4, 4, 1)]
    for field, top in zip([fields[0], *fields[2:]], range(200, 1200, 200), strict=True):
        assert field.box == pytest.approx((200, top, 240, 60), abs=18)


def test_the_template_of_a_blank_reads_a_photo_from_any_folder(tmp_path):
    result = run_cli("template", EXAM / "blank.png", "--out", "made/form.json", "--empty-only", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert Image.open(tmp_path / "made/form-preview.png").size == (1654, 2339)
    read = run_cli("predict", DATA / "form/phone.jpg", "--template", tmp_path / "made/form.json", "--json")
    texts = [field["text"] for field in json.loads(read.stdout)["fields"].values()]
    truth = list(json.loads((DATA / "form/truth.json").read_text())["phone.jpg"].values())
    assert sum(text == written for text, written in zip(texts, truth, strict=True)) >= 13
    assert_one_line_error(run_cli("template", EXAM / "blank.png", "--out", tmp_path / "made/form.json"), 1, "exists")


@pytest.mark.parametrize(("content", "cause"), [(scanned(blank(400, 500)), "shows no box"), (b"text", "not an image")])
def test_a_picture_that_is_no_form_is_refused(tmp_path, content, cause):
    (tmp_path / "form.png").write_bytes(content)
    assert_one_line_error(run_cli("template", tmp_path / "form.png", "--out", tmp_path / "form.json"), 1, cause)
    assert [path.name for path in tmp_path.iterdir()] == ["form.png"]
