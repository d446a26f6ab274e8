"""The report's list of doubtful answers, and the table that it saves."""

import csv
import json
import re

import pytest
from playwright.sync_api import expect, sync_playwright

from capsserve.evaluation.label_files import read_label_table, read_labels
from capsserve.reading.template import parse_template
from capsserve.scoring import review
from tests.scoring.support import form_template, write_form
from tests.support import require_program

TOTAL = "=</script>total, net"
TEMPLATE = form_template("zip", TOTAL)
TEMPLATE["regions"][0] |= {"length": 4}


@pytest.fixture
def report(score, folder, tmp_path):
    """Two zip codes have the wrong length, and one total lies outside its picture."""
    write_form(folder / "a.png", "0042", "7")
    write_form(folder / 'b "ü".png', "204", "2")
    write_form(folder / "c.png", "77")
    (folder / "d.png").touch()
    options = {"template": parse_template(TEMPLATE), "min_confidence": 0.31}
    score(folder, tmp_path / "r.csv", report=tmp_path / "r.html", **options)
    return tmp_path / "r.html"


def listed(page):
    return re.findall(r'<li>\s*<(img|div)[^>]*>.*?value="(.*?)".*?</strong> at ([\d.]+)', page, re.DOTALL)


def test_doubtful_fields_are_listed_worst_first_with_their_crops(report):
    first, *rest = listed(report.read_text())
    assert first == ("div", "", "0.000")
    assert sorted(rest) == [("img", "204", "0.300"), ("img", "77", "0.300")]
    assert report.read_text().count("</script>") == 2


def test_the_report_holds_no_absolute_path(report, tmp_path):
    assert tmp_path.name not in report.read_text()
    assert '"images/a.png"' in report.read_text()


def test_a_cell_that_is_corrected_in_a_spreadsheet_counts_as_checked(report):
    table = json.loads(re.search(r'id="table">(.*?)</script>', report.read_text())[1])
    table["rows"][1][2] = "0204"
    with report.with_name("corrected.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([table["header"], *table["rows"]])
    read = read_label_table(report.with_name("corrected.csv"), ["zip"])
    assert [(each.text, each.path.exists()) for each in read.labels] == [("0042", True), ("0204", True)]
    assert "c.png, zip" in read.notes[0]


def test_doubts_beyond_the_list_stay_marked_in_the_table(score, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(review, "_MOST_DOUBTS", 1)
    for number in ("0042", "77"):
        write_form(folder / f"{number}.png", number)
    score(folder, tmp_path / "r.csv", report=tmp_path / "r.html", digits="number", min_confidence=1)
    page = (tmp_path / "r.html").read_text()
    table = json.loads(re.search(r'id="table">(.*?)</script>', page)[1])
    assert [kind for kind, *_ in listed(page)] == ["img"]
    assert "Another 1 are only marked" in page
    assert [row[:4] for row in table["rows"]] == [["0042.png", "", "0042", "no"], ["77.png", "", "77", "no"]]


@pytest.mark.slow
def test_corrections_by_keyboard_are_saved_as_labels(report, folder, tmp_path):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=require_program("chromium"))
        page, problems = browser.new_page(viewport={"width": 390, "height": 800}), []
        page.on("pageerror", lambda error: problems.append(error))
        page.goto(report.as_uri())
        expect(page.locator("#review input").first).to_be_focused()
        page.keyboard.type("-1,5\n0204\n")
        expect(page.get_by_role("status")).to_have_text("2 of 3 checked")
        with page.expect_download() as saving:
            page.keyboard.press("Control+s")
        saving.value.save_as(tmp_path / "elsewhere" / "corrected.csv")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert problems == []
    assert '"\'-1,5"' in (tmp_path / "elsewhere" / "corrected.csv").read_text()
    labels = read_labels(tmp_path / "elsewhere" / "corrected.csv", ["zip", TOTAL])
    assert [(each.path, each.field, each.text) for each in labels] == [
        (folder / "a.png", "zip", "0042"),
        (folder / "a.png", TOTAL, "7"),
        (folder / 'b "ü".png', "zip", "0204"),
        (folder / 'b "ü".png', TOTAL, "2"),
        (folder / "c.png", TOTAL, "-1,5"),
    ]
