"""From scans to a checked workbook, in headless Chromium."""

import io

import openpyxl
import pytest
from playwright.sync_api import expect

from capsserve.evaluation.label_files import read_label_table
from tests.service.support import start_server, written
from tests.support import EXAM, SAMPLES

pytestmark = pytest.mark.slow

MARKS = SAMPLES / "tables/marks.jpg"


@pytest.fixture
def job(open_page):
    page = open_page()
    page.get_by_role("link", name="Read files", exact=True).click()
    page.wait_for_load_state()
    return page


def upload(name, content):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


def long_file(count):
    first, *rest = [written(str(100 + page), 42) for page in range(count)]
    first.save(file := io.BytesIO(), "TIFF", save_all=True, append_images=rest, compression="tiff_lzw")
    return upload("long.tiff", file.getvalue())


def downloaded(page, button, path):
    with page.expect_download() as saving:
        page.get_by_role("button", name=button).click()
    saving.value.save_as(path)
    return path


def workbook_rows(page, folder):
    return list(openpyxl.load_workbook(downloaded(page, "Download the workbook", folder / "numbers.xlsx")).active.rows)


def test_a_table_is_checked_by_keyboard_and_downloaded(job, tmp_path):
    job.set_input_files("#files", [upload("marks.jpg", MARKS.read_bytes()), upload("<b>notes.pdf", b"hello")])
    expect(job.locator("#status")).to_have_text("1 page read, 1 could not be read.")
    expect(job.locator("#page svg rect")).to_have_count(35)
    expect(job.locator("td.broken")).to_have_text("87")
    expect(job.get_by_role("img", name="The writing")).to_be_visible()
    expect(job.locator("#review-answer")).to_be_focused()
    job.keyboard.type("78\n")
    expect(job.locator(".review-problem")).to_contain_text("add up to 77, not 78")
    job.keyboard.type("77\n")

    job.reload()
    expect(job.locator("td.checked")).to_have_text("77")
    rows = workbook_rows(job, tmp_path)
    assert [(cell.value, cell.fill.fill_type) for cell in rows[6][5:9]] == [(each, None) for each in (16, 28, 33, 77)]
    assert (rows[-1][0].value, rows[-1][-1].value.split(":")[0]) == ("<b>notes.pdf", "not_an_image")
    (tmp_path / "marks.jpg").write_bytes(MARKS.read_bytes())
    labels = read_label_table(downloaded(job, "Save the corrected table", tmp_path / "corrected.csv")).labels
    assert [each.text for each in labels][15:19] == ["16", "28", "33", "77"]


def test_forms_are_read_with_a_template_and_keep_their_types(job, tmp_path):
    job.set_input_files("#template-file", EXAM / "exam.json")
    expect(job.locator("#status")).to_contain_text("choose that file too")
    job.set_input_files("#reference-file", EXAM / "blank.png")
    expect(job.locator("#status")).to_contain_text("will be read with exam.json")
    job.set_input_files("#files", EXAM / "scans/three-pages.pdf")
    expect(job.locator("#status")).to_have_text("3 pages read.")
    columns = {
        name.value: [cell.value for cell in cells] for name, *cells in zip(*workbook_rows(job, tmp_path), strict=True)
    }
    assert (columns["page"], columns["fee"]) == ([1, 2, 3], [5085.5, 9928, 6306.75])
    assert {each.year for each in columns["date"] if not isinstance(each, str)} == {2026}


def test_more_pages_than_a_request_may_hold_are_read_in_parts_and_can_be_cancelled(open_page, tmp_path):
    with start_server(max_images=8) as server:
        page = open_page(server.url)
        page.get_by_role("link", name="Read files", exact=True).click()
        page.wait_for_load_state()
        page.route("**/review?start=2&*", lambda route: None, times=1)
        page.set_input_files("#files", long_file(200))
        expect(page.locator("#status")).to_contain_text("page 1 of 200")
        page.get_by_role("button", name="Cancel").click()
        expect(page.locator("#status")).to_have_text("1 page read, 1 file not read to the end.")
        assert "not read from page 2 on" in workbook_rows(page, tmp_path)[-1][-1].value
        page.reload()
        page.get_by_role("button", name="Go on reading").click()
        expect(page.locator("#status")).to_have_text("200 pages read.")
        assert [row[1].value for row in workbook_rows(page, tmp_path)[1:]] == [*range(1, 201)]


def test_the_job_fits_a_phone(open_page, server):
    page = open_page(viewport={"width": 360, "height": 700}, has_touch=True, is_mobile=True)
    page.goto(f"{server.url}/files")
    page.set_input_files("#files", MARKS)
    expect(page.locator("td.broken")).to_have_text("87")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
