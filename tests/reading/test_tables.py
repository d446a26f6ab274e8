"""Tables that are read with no template."""

from dataclasses import replace

import numpy as np
import pytest

from capsserve.evaluation.tables import TableResult, compare_cells, measure_tables, pages_with_tables, read_cells
from capsserve.images import cells
from capsserve.images.grids import find_grids
from tests.harness.composing import mnist_glyphs
from tests.harness.filling import printed_fields
from tests.harness.tables import RULINGS, VIEWS, numbers, seen, sums_on_slips, written_table
from tests.images.pages import codes
from tests.support import DATA, SAMPLES, encode, run_cli

MARKS = SAMPLES / "tables/marks.jpg"


@pytest.fixture(scope="module")
def model(load):
    return load("digits")


@pytest.fixture(scope="module")
def glyphs(mnist):
    return mnist_glyphs(*mnist)


def read(model, glyphs, texts, ruling="ruled", view="straight"):
    rng = np.random.default_rng(0)
    return model.predict(seen(written_table(texts, ruling, glyphs, rng), view, rng))


def texts_of(table):
    return [[cell.text for cell in row] for row in table.rows]


def assert_in_place(table, texts):
    """A digit may be misread, but no number is in another's place."""
    assert [list(map(bool, row)) for row in texts_of(table)] == [list(map(bool, row)) for row in texts]
    assert np.mean(np.equal(texts_of(table), texts)) >= 0.9


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("ruling", RULINGS)
def test_each_number_is_in_its_cell(model, glyphs, ruling, view):
    texts = numbers(np.random.default_rng(1), 7, 4)
    [table] = read(model, glyphs, texts, ruling, view).tables
    assert_in_place(table, texts)


def test_empty_rows_keep_their_place_and_are_sure(model, glyphs):
    texts = numbers(np.random.default_rng(2), 6, 3, empty=0)
    texts[2] = texts[5] = ["", "", ""]
    [table] = read(model, glyphs, texts).tables
    assert_in_place(table, texts)
    assert min(cell.confidence for cell in table.rows[2] + table.rows[5]) >= 0.9


@pytest.mark.parametrize("axis", [0, 1])
def test_two_tables_on_a_page_stay_two(model, glyphs, axis):
    rng = np.random.default_rng(3)
    both = [numbers(rng, 4, 3, empty=0) for _ in range(2)]
    page = np.concatenate([written_table(texts, "ruled", glyphs, rng) for texts in both], axis)
    for table, texts in zip(model.predict(seen(page, "straight", rng)).tables, both, strict=True):
        assert_in_place(table, texts)


def test_numbers_stay_apart_at_a_wall_that_the_grid_has_missed(model, glyphs, monkeypatch):
    def without_inner_walls(*arguments):
        return [replace(grid, down=[grid.down[0], grid.down[-1]]) for grid in find_grids(*arguments)]

    texts = numbers(np.random.default_rng(2), 5, 3, empty=0)
    monkeypatch.setattr(cells, "find_grids", without_inner_walls)
    page = read(model, glyphs, texts)
    assert len(page.tables[0].rows[0]) == 1
    assert [len(row.split("\t")) for row in page.text.splitlines()] == [3] * 5


def test_a_comb_is_no_table(model):
    [table] = model.predict(DATA / "form/skewed.jpg").tables
    assert (len(table.rows), len(table.rows[0])) == (10, 3)
    assert not model.predict(SAMPLES / "form.png").tables


def test_a_column_supplies_a_missing_point_but_has_it_checked(model, glyphs):
    column = ["21.5", "19.8", "22.4", "207", "18.6", "23.0", "20.9", "17.3"]
    [table] = read(model, glyphs, [[str(day), text] for day, text in enumerate(column, 11)]).tables
    cell = table.rows[3][1]
    assert (cell.text, cell.value) == ("20.7", 20.7)
    assert cell.confidence < 0.9


def test_a_value_that_the_column_leaves_open_is_null(model, glyphs):
    [table] = read(model, glyphs, [["2.500", "2.5"], ["7.250", "4.125"], ["4.000", "6.25"]]).tables
    assert [(cell.value, codes(cell)) for cell, _ in table.rows] == [(None, ["ambiguous_value"])] * 3
    assert [cell.value for _, cell in table.rows] == [2.5, 4.125, 6.25]


def test_a_total_that_is_wrong_on_the_paper_stays_and_is_flagged(model):
    [table] = model.predict(MARKS).tables
    assert all(each.right for each in compare_cells("", read_cells(MARKS.with_suffix(".csv")), [table]))
    doubtful = [cell for row in table.rows[1:] for cell in row[1:] if cell.confidence < 0.9]
    assert [(cell.text, codes(cell)) for cell in doubtful] == [("87", ["sum_mismatch"])]
    assert {codes(row[0])[0] for row in table.rows} == {"not_a_number"}


def test_a_row_of_totals_is_found_and_plain_rows_are_none(model, glyphs):
    texts = [[cell.replace(".", "") for cell in row] for row in numbers(np.random.default_rng(4), 5, 4, empty=0)]
    totals = np.array(texts, int).sum(axis=0)
    totals[1] += 35
    [plain], [totalled] = (read(model, glyphs, each).tables for each in (texts, [*texts, list(map(str, totals))]))
    assert not plain.sums
    assert ["sum_mismatch" in codes(cell) for cell in totalled.rows[-1]] == [False, True, False, False]


@pytest.mark.slow
def test_a_template_s_checks_mend_readings_and_flag_wrong_totals(model, glyphs):
    assert np.mean([each.right for each in sums_on_slips(model, glyphs, 60, wrong=False)]) >= 0.95
    assert np.mean([each.flagged for each in sums_on_slips(model, glyphs, 60, wrong=True)]) >= 0.95


def test_a_region_of_type_table_has_the_table(model, tmp_path):
    assert run_cli("template", MARKS, "--tables", "--out", tmp_path / "marks.json").returncode == 0
    [field] = model.predict(MARKS, template=tmp_path / "marks.json").fields.values()
    assert np.mean(np.equal(texts_of(field.tables[0]), texts_of(model.predict(MARKS).tables[0]))) > 0.9


def test_each_cell_of_a_filled_grid_gets_a_region(glyphs):
    rng = np.random.default_rng(5)
    page = written_table([[str(each) for each in row] for row in rng.integers(10, size=(9, 9))], "drawn", glyphs, rng)
    fields = printed_fields(encode((255 - 255 * page).astype(np.uint8)))
    assert [field.cells for field in fields] == [1] * 81
    assert sum(field.has_number for field in fields) > 75


def test_predict_prints_the_table_and_evaluate_counts_its_cells():
    assert "| … | 16 | 28 | 33 | 87!|" in run_cli("predict", MARKS).stdout
    assert "23 of 23" in run_cli("evaluate", "digits", "--data", MARKS.parent).stdout


@pytest.mark.slow
def test_collected_tables(model, large_data):
    readings = measure_tables(model, pages_with_tables(large_data / "data/tables")).readings
    for name, least in {"marks": 0.97, "photo": 0.93, "drawn": 0.92, "weather": 0.88}.items():
        right, count = TableResult([each for each in readings if name in each.page], []).shares()["numbers_right"]
        assert right >= least * count, name
    shares = {name: count / total for name, (count, total) in TableResult(readings, []).shares().items()}
    assert shares["empty_and_sure"] >= 0.98
    assert shares["wrong_and_sure"] < 0.01
