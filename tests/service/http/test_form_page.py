"""The template editor, in headless Chromium."""

import json
import re

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support import EXAM, SAMPLES, run_cli

pytestmark = pytest.mark.slow

PAGES = EXAM / "scans/three-pages.pdf"


@pytest.fixture
def editor(open_page):
    page = open_page(viewport={"width": 1280, "height": 1400})
    page.get_by_role("link", name="Templates", exact=True).click()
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
    expect(editor.locator("#tried tr > *")).to_have_text(["<b>fee</b>", "5,085.50"])
    expect(editor.locator("#tried svg rect")).to_have_count(1)

    [region] = download(editor, tmp_path)["regions"]
    assert region | {"box": None} == {"name": "<b>fee</b>", "box": None, "type": "decimal", "max": 9999.5}
    result = run_cli("predict", PAGES, "--template", tmp_path / "template.json")
    assert "5,085.50" in result.stdout

    choose_blank(editor)
    expect(editor.locator("#sheet button")).to_have_count(14)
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
    editor.set_input_files("#reference-file", EXAM / "blank.png")
    assert download(editor, tmp_path)["regions"] == json.loads((EXAM / "exam.json").read_text())["regions"]


def test_mistakes_are_explained_and_lose_no_work(editor, tmp_path):
    editor.set_input_files("#form-file", EXAM / "exam.json")
    expect(editor.get_by_role("alert")).to_contain_text("exam.json")
    choose_blank(editor)
    editor.set_input_files("#page-file", SAMPLES / "form.png")
    expect(editor.get_by_role("alert")).to_contain_text("form.png")
    editor.get_by_role("button", name="field_2", exact=True).click()
    for name, cause in [("field_1", "Two regions are named 'field_1'"), ("page", "its own column 'page'")]:
        editor.get_by_label("Name").fill(name)
        editor.get_by_role("button", name="Download the template").click()
        expect(editor.get_by_role("alert")).to_contain_text(cause)
        expect(editor.locator("#sheet .faulty")).to_have_text(name)
    editor.get_by_label("Name").fill("date")
    assert len(download(editor, tmp_path)["regions"]) == 14


def test_work_is_undone_redone_and_outlasts_a_reload(editor):
    choose_blank(editor)
    regions = editor.locator("#sheet button")
    regions.first.press("Backspace")
    editor.get_by_role("button", name="Remove the unnamed").click()
    for key, count in [("Control+z", 13), ("Control+z", 14), ("Control+y", 13)]:
        editor.keyboard.press(key)
        expect(regions).to_have_count(count)
    editor.reload()
    expect(regions).to_have_count(13)


def test_regions_are_named_in_turn_typed_together_and_summed(editor, tmp_path):
    choose_blank(editor)
    editor.locator("#sheet button").first.press("Enter")
    editor.keyboard.type("student\ndate\ntotal\n")
    editor.locator("#regions").select_option(["field_5", "field_6"])
    editor.get_by_label("Name").fill("q#")
    editor.get_by_label("Holds").select_option("decimal")
    editor.get_by_label("Highest").fill("7,5")
    for holds in ("checkbox", "decimal"):
        editor.get_by_label("Holds").select_option(holds)
    editor.get_by_role("button", name="Move up").click()
    editor.get_by_label("Their total").select_option("total")
    editor.get_by_role("button", name="Add the sum").click()
    editor.locator("#regions").select_option([f"field_{number}" for number in range(7, 15)])
    editor.get_by_role("button", name="Join into a table").click()
    template = download(editor, tmp_path)
    assert [(each["name"], each.get("max")) for each in template["regions"][:6]] == [
        *((name, None) for name in ("student", "date", "total")),
        *[("q1", 7.5), ("q2", 7.5), ("field_4", None)],
    ]
    assert (template["regions"][-1]["type"], template["checks"]) == (
        "table",
        [{"sum": ["q1", "q2"], "equals": "total"}],
    )


def test_a_template_that_waits_for_its_form_does_not_take_the_next(editor):
    editor.set_input_files("#template-file", EXAM / "exam.json")
    expect(editor.locator("#status")).to_contain_text("Now choose the blank form")
    choose_blank(editor)
    expect(editor.locator("#sheet button")).to_have_count(14)


def test_boxes_with_no_page_size_are_in_the_pixels_of_a_large_blank(editor, tmp_path):
    Image.open(EXAM / "blank.png").resize((2480, 3508)).save(tmp_path / "large.png")
    (tmp_path / "own.json").write_text(json.dumps({"regions": [{"name": "a", "box": [1240, 0, 620, 100]}]}))
    editor.set_input_files("#template-file", tmp_path / "own.json")
    expect(editor.locator("#status")).to_contain_text("Now choose the blank form")
    editor.set_input_files("#reference-file", tmp_path / "large.png")
    expect(editor.locator("#sheet button")).to_have_attribute("style", re.compile("left: 50%"))
