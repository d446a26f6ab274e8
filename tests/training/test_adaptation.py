"""`capsserve train adapt-numbers`."""

import shutil

import numpy as np
import pytest

import capsserve
from capsserve import CapsserveError
from capsserve.bundle import open_bundle, read_manifest
from capsserve.training.config.files import load_recipe
from capsserve.training.data.loading import open_data
from tests.harness.camera import EMPTY_KINDS, empty_page
from tests.harness.composing import mnist_glyphs
from tests.harness.tables import numbers, seen, written_table
from tests.scoring.support import write_form
from tests.support import SAMPLES, assert_one_line_error, run_cli
from tests.training.support import CPU


def write_pages(folder, mnist, count):
    """Each has 50 numbers."""
    folder.mkdir(exist_ok=True)
    for page, rng in enumerate(map(np.random.default_rng, range(count))):
        darkness = written_table(numbers(rng, 10, 5, empty=0), "ruled", mnist_glyphs(*mnist), rng)
        (folder / f"{page}.jpg").write_bytes(seen(darkness, "straight", rng))
    return folder


def assert_refused(folder, cause):
    with pytest.raises(CapsserveError, match=f"too small to learn from: {cause}"):
        open_data(load_recipe("adapt-numbers", ()), open_bundle("numbers").manifest, folder, CPU)


def test_fifty_numbers_are_too_few_however_often_they_are_copied(tmp_path, mnist):
    write_pages(tmp_path, mnist, 1)
    for copy in range(4):
        shutil.copy(tmp_path / "0.jpg", tmp_path / f"copy-{copy}.jpg")
    assert_refused(tmp_path, r"it holds \d\d different pictures")


def test_pictures_with_no_numbers_teach_nothing(tmp_path):
    for kind in EMPTY_KINDS:
        (tmp_path / f"{kind}.jpg").write_bytes(empty_page(kind, np.random.default_rng(0)))
    assert_refused(tmp_path, "no numbers were found")


@pytest.mark.slow
def test_a_folder_with_no_labels_gives_a_reader_and_says_what_changed(tmp_path, mnist):
    command = "train", "adapt-numbers", "--data", write_pages(tmp_path / "pages", mnist, 5), "--set", "steps=2"
    result = run_cli(*command, "--out", tmp_path / "model")
    assert result.returncode == 0, result.stderr
    assert "are now sure" in result.stdout
    assert (tmp_path / "model/changes.png").exists()
    assert read_manifest(tmp_path / "model").calibration.line
    model = capsserve.load(tmp_path / "model", precision="int8")
    assert model.predict(SAMPLES / "tables/marks.jpg").tables[0].rows[1][4].text == "73"

    broken = run_cli(*command, "--set", "optimiser.rate=0.5", "--out", tmp_path / "broken")
    assert_one_line_error(broken, 1, "probably worse")
    assert not (tmp_path / "broken/model.json").exists()


@pytest.mark.slow
def test_labels_are_learned_beside_the_folder(tmp_path, mnist):
    rows = ["file,text"]
    for number in map(str, range(402, 420, 2)):
        write_form(tmp_path / f"{number}.png", number)
        rows.append(f"{number}.png,{number}")
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    data = "--data", write_pages(tmp_path / "pages", mnist, 5), "--labels", tmp_path / "labels.csv"
    result = run_cli("train", "adapt-numbers", *data, "--set", "steps=1", "--out", tmp_path / "model")
    assert result.returncode == 0, result.stderr
    assert "with no labels) and labels.csv" in result.stdout + result.stderr
