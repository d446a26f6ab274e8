"""The report's review of doubtful answers, and the table that it saves."""

import json
import re
from datetime import date
from importlib.resources import files

import pytest
from playwright.sync_api import expect, sync_playwright

from capsserve import review as shared_review
from capsserve.evaluation.label_files import read_label_table, read_labels
from capsserve.reading.template import parse_region, parse_template
from capsserve.reading.values import parse_value
from capsserve.scoring import review
from tests.scoring.support import form_template, read_csv, write_form
from tests.support import require_program

TOTAL = "=</script>total, net"
TEMPLATE = form_template("zip", TOTAL)
TEMPLATE["regions"][0] |= {"length": 4}
TEMPLATE["regions"][1] |= {"type": "decimal", "max": 10}
OPTIONS = {"template": parse_template(TEMPLATE), "min_confidence": 0.31}


@pytest.fixture
def report(score, folder, tmp_path):
    """Two zip codes have the wrong length, and one total lies outside its picture."""
    write_form(folder / "a.png", "0042", "7")
    write_form(folder / 'b "ü".png', "204", "2")
    write_form(folder / "c.png", "20")
    (folder / "d.png").touch()
    score(folder, tmp_path / "r.csv", report=tmp_path / "r.html", **OPTIONS)
    return tmp_path / "r.html"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require_program("chromium"))


@pytest.fixture
def page(browser):
    context, problems = browser.new_context(viewport={"width": 390, "height": 800}), []
    opened = context.new_page()
    opened.on("pageerror", lambda error: problems.append(error))
    yield opened
    context.close()
    assert problems == []


def listed(report):
    pages = json.loads(re.search(r'id="answers">(.*?)</script>', report.read_text())[1])["pages"]
    return [item for page in pages for item in page["items"] if "crop" in item]


def saved(page, path):
    with page.expect_download() as saving:
        page.keyboard.press("Control+s")
    saving.value.save_as(path)
    return path


def test_doubtful_fields_are_listed_with_their_crops(report):
    assert [(item["text"], bool(item["crop"])) for item in listed(report)][:2] == [("204", True), ("20", True)]
    assert report.read_text().count("</script>") == 2


def test_the_report_holds_no_absolute_path(report, tmp_path):
    assert tmp_path.name not in report.read_text()
    assert '"images/a.png"' in report.read_text()


def test_doubts_beyond_the_list_are_counted(score, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(review, "_MOST_DOUBTS", 1)
    for number in ("0042", "77"):
        write_form(folder / f"{number}.png", number)
    score(folder, tmp_path / "r.csv", report=tmp_path / "r.html", digits="number", min_confidence=1)
    assert len(listed(tmp_path / "r.html")) == 1
    assert "Another 1 are only marked" in (tmp_path / "r.html").read_text()


@pytest.mark.slow
def test_corrections_by_keyboard_become_labels_and_reach_the_result(report, page, score, folder, tmp_path):
    page.goto(report.as_uri())
    expect(page.locator("#review-answer")).to_be_focused()
    page.keyboard.type("-1,5\n0204\n")
    expect(page.get_by_role("status")).to_have_text("2 of 3 checked")
    table = saved(page, tmp_path / "elsewhere/corrected.csv")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert '"\'-1,5"' in table.read_text()
    assert [(each.path, each.field, each.text) for each in read_labels(table, ["zip", TOTAL])] == [
        (folder / "a.png", "zip", "0042"),
        (folder / "a.png", TOTAL, "7"),
        (folder / 'b "ü".png', "zip", "0204"),
        (folder / 'b "ü".png', TOTAL, "2"),
        (folder / "c.png", TOTAL, "-1,5"),
    ]
    score(folder, tmp_path / "r.csv", corrections=table, **OPTIONS)
    assert [row["zip"] for row in read_csv(tmp_path / "r.csv")] == ["0042", "0204", "20", ""]

    table.write_text(table.read_text("utf-8").replace("c.png,,20,", "c.png,,0020,"), "utf-8")  # As in a spreadsheet.
    assert read_label_table(table, ["zip"]).labels[-1].text == "0020"


@pytest.mark.slow
def test_only_enter_accepts_and_only_what_can_be_right(report, page):
    page.goto(report.as_uri())
    answer, status = page.locator("#review-answer"), page.get_by_role("status")
    for typed, objection in [("abc\n", "is not a number"), ("65\n", "is above 10")]:
        page.keyboard.type(typed)
        expect(page.get_by_role("alert")).to_contain_text(objection)
    page.keyboard.press("Escape")
    expect(answer).to_have_value("")
    page.keyboard.type("5\t")
    expect(status).to_have_text("0 of 3 checked")
    answer.fill("65")
    answer.press("Shift+Enter")
    expect(status).to_have_text("1 of 3 checked")


@pytest.mark.slow
def test_corrections_outlast_the_tab_and_a_saved_table_opens_again(report, page, browser, tmp_path):
    page.goto(report.as_uri())
    page.keyboard.type("3\n")
    table = saved(page, tmp_path / "corrected.csv")
    again, elsewhere = page.context.new_page(), browser.new_page()
    page.close()
    for each, checked in ((again, 1), (elsewhere, 0)):
        each.goto(report.as_uri())
        expect(each.get_by_role("status")).to_have_text(f"{checked} of 3 checked")
    elsewhere.set_input_files(".review-file", table)
    expect(elsewhere.get_by_role("status")).to_have_text("1 of 3 checked")


@pytest.mark.slow
def test_the_page_and_the_reader_take_a_text_for_the_same_value(page):
    texts = "7 007 -3 12.000 12,5 1,234.50 1.234,50 1,23,456 (309) 2½ 45.00- 20.- $5 5% "
    texts += "1250 5 . 1.2.3 31/02/2026 14/03/58 140358 1.2.2026"
    keys = [
        {"type": "integer"},
        {"type": "integer", "decimal_mark": "."},
        {"type": "decimal"},
        {"type": "decimal", "decimals": 2},
    ]
    keys += [
        {"type": "decimal", "decimal_mark": ",", "min": 0},
        *({"type": "date", "format": each} for each in ("DD/MM/YYYY", "%d%m%y")),
    ]

    def value(text, region):
        try:
            parsed = parse_value(text, parse_region({"name": "a", "box": [0, 0, 1, 1], **region}))
        except ValueError:
            return None
        return parsed.isoformat() if isinstance(parsed, date) else parsed

    page.add_script_tag(content=(files(shared_review) / "assets/values.js").read_text("utf-8"))
    parse = "([text, region]) => { try { return Values.parse(text, region); } catch { return null; } }"
    for case in [(text, region) for text in texts.split() for region in keys]:
        assert page.evaluate(parse, list(case)) == value(*case), case
