"""The README's commands work as written, and the manual's links lead somewhere."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest

from tests.service.support import start_server
from tests.support import DATA, EXAM, ROOT, SAMPLES, require_program

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def readme_commands(program):
    lines = [line for block in blocks("README.md", "sh") for line in block.splitlines()]
    assert {line.split()[0] for line in lines} == {"make", "curl", "capsserve", "python"}
    return [line for line in lines if line.startswith(program)]


def shell(command, folder):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    result = subprocess.run(
        command, shell=True, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture
def checkout(tmp_path):
    shutil.copytree(SAMPLES, tmp_path / "samples")
    return tmp_path


def test_the_first_screen_gets_its_answers():
    require_program("curl")
    [serve] = readme_commands("make")
    assert shell(f"{serve} --dry-run --no-print-directory ARGS=", ROOT).split()[-2:] == [".venv/bin/capsserve", "serve"]
    with start_server() as server:
        requests = [line.replace("localhost:3000", server.url) for line in readme_commands("curl")]
        seven, overlap, number, page, pdf = (json.loads(shell(request, ROOT))["predictions"][0] for request in requests)
    assert (seven["digits"], sorted(overlap["digits"]), number["text"]) == ([7], [3, 4], "2077")
    assert [each["kind"] for each in (seven, overlap, number, page, pdf)] == [
        "digit",
        "overlap",
        "number",
        "page",
        "document",
    ]
    assert page["text"] == (DATA / "page.txt").read_text().rstrip("\n")
    assert [each["text"].split()[2:4] for each in pdf["pages"]] == [
        ["6.5", "5,085.50"],
        ["8.5", "9,928.00"],
        ["3.0", "6,306.75"],
    ]


@pytest.mark.slow
def test_the_readme_s_other_commands_make_their_files(checkout):
    output = [shell(command, checkout) for command in readme_commands("capsserve")]
    assert "seven.png: 7" in output[0]
    assert {"results.csv", "results.html", "why.png", "digits-edge"} <= {path.name for path in checkout.iterdir()}
    [on_a_device] = readme_commands("python")
    assert "number.png: 2077" in shell(on_a_device, checkout)


@pytest.mark.parametrize(
    ("page", "answer"),
    [
        ("README.md", "7 0.9"),
        ("docs/tables.md", "[None, 18, 24, 31, 73]"),
        ("docs/python.md", "[7]"),
    ],
)
def test_python_examples_print_their_answers(page, answer, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    [example] = blocks(page, "python")
    exec(example, {})
    assert capsys.readouterr().out.startswith(answer)


def test_the_sample_template_may_be_given_as_an_object(load):
    template = json.loads((SAMPLES / "form.json").read_text())
    fields = load("digits").predict(SAMPLES / "form.png", template=template).fields
    assert {name: field.text for name, field in fields.items()} == {"postcode": "04829", "grade": "3"}


@pytest.mark.slow
def test_the_way_from_a_blank_form_to_a_spreadsheet(checkout):
    for command in "".join(blocks("docs/forms.md", "sh")).splitlines():
        output = shell(command + " --set steps=5" * command.startswith("capsserve train"), checkout)
    assert "question_1" in output
    assert len(json.loads((checkout / "exam.json").read_text())["regions"]) == 14
    assert list(map(json.loads, blocks("docs/forms.md", "json"))) == [json.loads((EXAM / "exam.json").read_text())]
    columns = {name.value: cells for name, *cells in openpyxl.load_workbook(checkout / "exam.xlsx").active.columns}
    assert [cell.value for cell in columns["page"]] == [1, 2, 3]
    assert [cell.value for cell in columns["fee_value"]] == [5085.5, 9928, 6306.75]
    corrected = list(csv.DictReader((EXAM / "corrected.csv").read_text().splitlines()))
    misread = [
        cell
        for name in ("student", "date", "mark", "fee", "question_1")
        for cell, row in zip(columns[name], corrected, strict=True)
        if (cell.value or "") != row[name]
    ]
    assert len(misread) <= 1
    assert all(cell.fill.fill_type == "solid" for cell in misread), "a misread field must be marked for review"


@pytest.mark.slow
def test_the_way_from_a_photo_of_a_table_to_a_spreadsheet(checkout):
    outputs = [shell(command, checkout) for command in "".join(blocks("docs/tables.md", "sh")).splitlines()]
    assert ("87!" in outputs[0], "23 of 23" in outputs[-1]) == (True, True)
    assert [cell.value for cell in openpyxl.load_workbook(checkout / "marks.xlsx").active[3][5:9]] == [18, 24, 31, 73]
    assert {"marks.html", "marks-read.png"} <= {path.name for path in checkout.iterdir()}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
