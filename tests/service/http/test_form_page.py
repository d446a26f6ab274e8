"""The template editor, in headless Chromium."""

import json

import pytest
from playwright.sync_api import expect

from tests.support import EXAM, SAMPLES, run_cli

pytestmark = pytest.mark.slow

PAGES = EXAM / "scans/three-pages.pdf"


@pytest.fixture
def editor(open_page):
    page = open_page(viewport={"width": 1280, "height": 1400})
    page.get_by_role("link", name="make a template").click()
    page.wait_for_load_state()
    return page


def choose_blank(page):
    page.set_input_files("#form-file", EXAM / "blank.png")
    expect(page.locator("#status")).to_contain_text("Regions")


def drag(page, *points):
    """Between points of the form, which is 1654 pixels wide."""
    sheet = page.locator("#sheet").bounding_box()
    start, end = ((sheet["x"] + x * sheet["width"] / 1654, sheet["y"] + y * sheet["width"] / 1654) for x, y in points)
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=3)
    page.mouse.up()


def download(page, folder):
    with page.expect_download() as saving:
        page.get_by_role("button", name="Download the template").click()
    saving.value.save_as(folder / "template.json")
    return json.loads((folder / "template.json").read_text())


def test_found_regions_are_named_typed_tried_and_saved(editor, tmp_path):
    choose_blank(editor)
    expect(editor.locator("#sheet button")).to_have_count(14)
    editor.get_by_role("button", name="field_4", exact=True).click()
    editor.get_by_label("Name").fill("<b>fee</b>")
    editor.get_by_label("Holds").select_option("decimal")
    editor.get_by_label("Highest").fill("9999.5")
    editor.get_by_role("button", name="Remove the unnamed").click()
    editor.set_input_files("#page-file", PAGES)
    expect(editor.locator("#fields tbody tr > *")).to_contain_text(["<b>fee</b>", "5,085.50", "5085.5"])

    [region] = download(editor, tmp_path)["regions"]
    assert region | {"box": None} == {"name": "<b>fee</b>", "box": None, "type": "decimal", "max": 9999.5}
    result = run_cli("predict", PAGES, "--template", tmp_path / "template.json")
    assert "5,085.50" in result.stdout

    editor.reload()
    editor.set_input_files("#template-file", tmp_path / "template.json")
    editor.get_by_role("button", name="<b>fee</b>").click()
    expect(editor.get_by_label("Highest")).to_have_value("9999.5")


def test_regions_are_drawn_moved_and_resized(editor, tmp_path):
    choose_blank(editor)
    editor.get_by_role("button", name="Remove the unnamed").click()
    drag(editor, (500, 400), (200, 300))
    drag(editor, (300, 370), (400, 470))
    drag(editor, (600, 500), (700, 550))
    [region] = download(editor, tmp_path)["regions"]
    assert region["box"] == pytest.approx([300, 400, 400, 150], abs=5)

    editor.locator("#sheet button").focus()
    for key in ("ArrowRight", "Shift+ArrowDown", "Enter", "x"):
        editor.keyboard.press(key)
    x, y, width, height = region["box"]
    assert download(editor, tmp_path)["regions"] == [region | {"name": "x", "box": [x + 4, y, width, height + 4]}]
    editor.locator("#sheet button").press("Delete")
    expect(editor.locator("#sheet button")).to_have_count(0)


def test_a_template_that_names_its_form_keeps_its_regions(editor, tmp_path):
    editor.set_input_files("#template-file", EXAM / "exam.json")
    expect(editor.locator("#status")).to_contain_text("Now choose the blank form")
    choose_blank(editor)
    assert download(editor, tmp_path)["regions"] == json.loads((EXAM / "exam.json").read_text())["regions"]


def test_mistakes_are_explained_and_lose_no_work(editor, tmp_path):
    editor.set_input_files("#form-file", EXAM / "exam.json")
    expect(editor.get_by_role("alert")).to_contain_text("exam.json")
    choose_blank(editor)
    editor.set_input_files("#page-file", SAMPLES / "form.png")
    expect(editor.get_by_role("alert")).to_contain_text("form.png")
    editor.get_by_role("button", name="field_2", exact=True).click()
    editor.get_by_label("Name").fill("field_1")
    assert len(download(editor, tmp_path)["regions"]) == 14
    expect(editor.get_by_role("alert")).to_contain_text("two regions are named 'field_1'")
