"""`capsserve train fine-tune-numbers`."""

import json

import numpy as np
import openpyxl
import pytest
import torch

import capsserve
from capsserve import CapsserveError
from capsserve.bundle import open_bundle, read_manifest
from capsserve.evaluation.calibration import fit_line_odds
from capsserve.evaluation.label_files import read_label_table
from capsserve.reading.alphabet import ALPHABET
from capsserve.reading.calibration import LineOdds
from capsserve.training.config.files import load_recipe
from capsserve.training.config.recipe import LabelledData
from capsserve.training.data.labelled_lines import open_labelled_lines
from capsserve.training.data.loading import open_data
from capsserve.training.data.spelling import as_written
from capsserve.training.trainer.line_loss import line_losses
from tests.scoring.support import form_template, write_form
from tests.support import SAMPLES, run_cli
from tests.training.support import CPU

NUMBERS = ["350", "5081", "295", "45", "1563", "859", "52", "605"]


def write_table(folder, texts):
    for number in NUMBERS:
        write_form(folder / f"{number}.png", number)
    rows = [f'{number}.png,"{text}"' for number, text in zip(NUMBERS, texts, strict=True)]
    (folder / "labels.csv").write_text("\n".join(["file,text", *rows]))
    return folder / "labels.csv"


def opened(table, *overrides, recipe="fine-tune-numbers", base="numbers"):
    return open_data(load_recipe(recipe, overrides), open_bundle(base).manifest, table, CPU)


@pytest.mark.slow
def test_a_users_way_of_writing_is_learned_and_the_rest_is_kept(tmp_path):
    # In this hand, what looks like a 5 is a dollar sign.
    table = write_table(tmp_path, [number.replace("5", "$") for number in NUMBERS])
    table.write_text(table.read_text() + "\ngone.png,1")
    short = "--set", "steps=120", "--set", "batch=8", "--set", "optimiser.rate=0.002"
    result = run_cli("train", "fine-tune-numbers", "--data", table, "--out", tmp_path / "model", *short)
    assert result.returncode == 3, result.stderr
    assert "gone.png" in result.stderr
    assert "100.00% before fine-tuning, 0.00% after" in result.stdout
    assert capsserve.load(tmp_path / "model").predict(SAMPLES / "number.png").text == "2077"
    assert read_manifest(tmp_path / "model").calibration.line.bias > 0


def test_a_corrected_table_of_forms_is_split_by_page(tmp_path):
    rows = ["source,zip,zip_checked,fee,fee_checked"]
    for number in NUMBERS:
        write_form(tmp_path / f"{number}.png", number, "12")
        rows.append(f"{number}.png,{number},{'no' if number == '45' else ''},1.2,yes")
    (tmp_path / "corrected.csv").write_text("\n".join(rows))
    (tmp_path / "form.json").write_text(json.dumps(form_template("zip", "fee")))
    data = opened(tmp_path / "corrected.csv", f"data.template={tmp_path / 'form.json'}")
    [page] = {label.name for label in data.held_out.labels}
    assert page != "45.png"
    assert "(13 lines" in data.title
    assert data.validation.unlabelled[:, ALPHABET.index(".")].tolist() == [True, False]
    assert [each.text for each in data.held_out.read_by(open_bundle("numbers").folder).readings] == [page[:-4], "12"]


def test_half_of_a_batch_is_generated_and_its_seed_decides_it(tmp_path):
    sampler = opened(write_table(tmp_path, NUMBERS)).sampler
    one, again = (sampler.draw(16, torch.Generator().manual_seed(3)) for _ in range(2))
    torch.testing.assert_close(one, again, equal_nan=True)
    own = one.boxes[:, 0, 0].isnan()
    assert abs(2 * own.sum() - len(own)) <= 1
    assert {"".join(str(label) for label in row if label >= 0) for row in one.labels[own].tolist()} <= set(NUMBERS)


@pytest.mark.parametrize(("signs", "forgiven"), [("", True), (".", False)])
def test_a_sign_is_no_mistake_where_labels_leave_signs_out(tmp_path, signs, forgiven):
    batch = opened(write_table(tmp_path, ["7" + signs] * len(NUMBERS))).validation
    scores = torch.eye(len(ALPHABET) + 1)[[ALPHABET.index(each) for each in "$7."] + [-1] * 9]
    loss = line_losses(batch, scores[None], torch.full((1, 12, 13), 0.5))
    assert loss.isfinite().all()
    assert (loss[0] < 0.01) == forgiven


def test_a_label_that_cannot_be_read_is_named_and_left_out(tmp_path):
    [cause] = opened(write_table(tmp_path, ["3x0", *NUMBERS[1:]])).skipped
    assert "350.png has 'x'" in cause


def test_the_wrong_kind_of_model_or_data_is_refused(tmp_path):
    table = write_table(tmp_path, NUMBERS)
    with pytest.raises(CapsserveError, match="--from numbers"):
        opened(table, base="digits")
    with pytest.raises(CapsserveError, match="recipe fine-tune-numbers"):
        opened(table, recipe="fine-tune", base="digits")
    with pytest.raises(CapsserveError, match="too small to learn from"):
        opened(tmp_path)
    table.write_text("file,text\n350.png,350\ngone.png,1")
    with pytest.raises(CapsserveError, match=r"too small.*gone\.png"):
        opened(table)


def test_confidence_is_refitted_to_how_often_answers_are_right():
    random = np.random.default_rng(0)
    claimed, true = random.uniform(0.05, 0.999, 4000), LineOdds(bias=-1, slope=0.7)
    right = random.random(len(claimed)) < [true.confidence(each) for each in claimed]
    fitted = fit_line_odds(claimed.tolist(), right.tolist())
    assert (fitted.bias, fitted.slope) == pytest.approx((-1, 0.7), abs=0.1)
    assert [fitted.confidence(each) for each in (0, 1)] == [0, 1]
    assert fit_line_odds([0.99], [True]).confidence(0.5) == pytest.approx(0.5, abs=0.01)


def test_labels_that_a_spreadsheet_stripped_are_learned_as_they_are_written(tmp_path):
    book, written = openpyxl.Workbook(), ["0042", "007", "0350", "45", "0605", "0077"]
    book.active.append(["file", "text"])
    for number in written:
        write_form(tmp_path / f"{number}.png", number)
        book.active.append([f"{number}.png", int(number)])
    book.active.append(["long.png", 4111222233334440])
    book.save(tmp_path / "labels.xlsx")
    lines = open_labelled_lines(tmp_path / "labels.xlsx", LabelledData())
    assert sorted(each.text for each in lines.training + lines.validation) == sorted(written)
    assert lines.held_out.read_by(open_bundle("numbers").folder).error == 0
    assert "42 as 0042" in lines.notes[0]
    assert "row 8" in lines.skipped[0]


def test_a_misread_value_is_learned_unless_its_zeros_are_unclear(tmp_path):
    labels = {"0042": "42", "0047": "45", "742": "42", "45": "45", "350": "350"}
    for number in labels:
        write_form(tmp_path / f"{number}.png", number)
    (tmp_path / "labels.csv").write_text("\n".join(["file,text", *map("{}.png,{}".format, labels, labels.values())]))
    table = read_label_table(tmp_path / "labels.csv").labels
    assert list(as_written(table, None).values()) == ["0042", "0045", None, "45", "350"]
    assert list(as_written(table[2:], None).values()) == ["42", "45", "350"]
    among_many = [table[0], *(table[3]._replace(name=str(copy)) for copy in range(20))]
    assert list(as_written(among_many, None).values()) == [None, *["45"] * 20]
