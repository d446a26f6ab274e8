"""What a release stored opens whole in this one. If one of these fails, write a migration; never edit stored/."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from dataclasses import asdict

import numpy as np
import pytest
from PIL import Image
from safetensors import safe_open

import capsserve
from capsserve.bundle import manifest, open_bundle
from capsserve.reading import template
from capsserve.scoring import progress
from capsserve.training.config import recipe
from capsserve.training.output import checkpoints
from tests.compatibility.freeze import MODIFIED_NS, STORED, probe, scoring_arguments, training_arguments
from tests.support import SAMPLES, run_cli

RELEASES = sorted(path.parent for path in STORED.glob("*/bundle"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def read_json(path):
    return json.loads(path.read_text())


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def stored_record(folder):
    with safe_open(folder / "run" / "checkpoint.safetensors", "numpy") as file:
        return json.loads(file.metadata()["record"])


def assert_kept(old, new, where="the document"):
    """Everything in `old` is in `new`, which may have gained keys and a later version."""
    if isinstance(old, dict):
        for key in old.keys() - {"format_version"}:
            assert_kept(old[key], new[key], key)
    elif isinstance(old, list):
        for pair in zip(old, new, strict=True):
            assert_kept(*pair, where)
    else:
        assert old == new, where


def test_the_current_version_of_every_format_has_a_frozen_sample():
    def versions(folder):
        with closing(sqlite3.connect(f"{(folder / 'scores.jsonl.progress').as_uri()}?immutable=1", uri=True)) as file:
            (progress_version,) = file.execute("PRAGMA user_version").fetchone()
        return {
            manifest: read_json(folder / "bundle" / "model.json")["format_version"],
            checkpoints: stored_record(folder)["format_version"],
            recipe: stored_record(folder)["recipe"]["format_version"],
            progress: progress_version,
            template: read_json(folder / "template.json")["format_version"],
        }

    frozen = [versions(folder) for folder in RELEASES]
    assert {module: module.FORMAT_VERSION for module in frozen[0]} in frozen


@pytest.mark.parametrize("backend", ["onnxruntime", "torch"])
def test_a_bundle_gives_the_scores_that_it_gave(stored, backend):
    scores = capsserve.load(stored / "bundle", backend, "cpu").infer(probe())["scores"]
    np.testing.assert_allclose(scores, read_json(stored / "expected-scores.json"), atol=1e-4)


def test_a_bundle_keeps_its_manifest_and_reads_pictures(stored):
    opened = open_bundle(stored / "bundle").manifest
    assert_kept(read_json(stored / "bundle" / "model.json"), opened.model_dump(mode="json"))
    answer = capsserve.load(stored / "bundle").predict(stored / "pictures" / "0.png", reconstructions=True)
    assert answer.digits == read_lines(stored / "scores.jsonl")[0]["digits"]
    assert answer.reconstructions.shape == (1, 1, 28, 28)


def test_a_checkpoint_keeps_its_record(stored):
    path = stored / "run" / "checkpoint.safetensors"
    record, _ = checkpoints.parse_checkpoint(path.read_bytes(), path)
    assert_kept(stored_record(stored), record.model_dump(mode="json"))


@pytest.mark.slow
def test_a_stopped_training_run_ends_in_the_model_that_its_own_release_made(stored):
    history = read_lines(stored / "run" / "metrics.jsonl")
    result = run_cli(*training_arguments(stored), "--resume")
    assert result.returncode == 0, result.stderr
    assert "resuming" in result.stderr
    assert_kept(history, read_lines(stored / "run" / "metrics.jsonl")[: len(history)])
    # The last steps are small, so another processor's rounding or another sampler changes little.
    scores = capsserve.load(stored / "run").infer(probe())["scores"]
    np.testing.assert_allclose(scores, read_json(stored / "expected-scores.json"), atol=0.01)


def test_scoring_goes_on_from_a_progress_file_and_keeps_its_rows(stored):
    rows = read_lines(stored / "scores.jsonl")
    (stored / "scores.jsonl").unlink()
    for picture in (stored / "pictures").iterdir():
        picture.write_bytes(bytes(picture.stat().st_size))  # So that a row scored again would differ.
        os.utime(picture, ns=(MODIFIED_NS, MODIFIED_NS))
    shutil.copy(SAMPLES / "seven.png", stored / "pictures")
    result = run_cli(*scoring_arguments(stored), "--resume")
    assert result.returncode == 3, result.stderr
    *kept, added = read_lines(stored / "scores.jsonl")
    assert_kept(rows, kept)
    assert (added["source"], added["error"]) == ("seven.png", None)


def test_the_rows_of_an_earlier_release_are_read_again_where_their_pictures_can_be(stored):
    old, *_ = read_lines(stored / "scores.jsonl")
    for picture in (stored / "pictures").iterdir():
        os.utime(picture, ns=(MODIFIED_NS, MODIFIED_NS))
    result = run_cli(*scoring_arguments(stored), "--resume", "--json")
    new, *_ = read_lines(stored / "scores.jsonl")
    assert (json.loads(result.stdout)["scored"], "kind" in old, new["kind"]) == (3, False, "digit")
    assert new["digits"] == old["digits"]


def test_a_template_keeps_its_regions_and_reads_a_page(stored, load):
    path = stored / "template.json"
    assert_kept(read_json(path), json.loads(json.dumps(asdict(template.read_template(path)))))
    page = Image.new("L", (600, 300))
    page.paste(Image.open(SAMPLES / "seven.png").convert("L").resize((300, 300)), (0, 0))
    page.paste(page.crop((0, 0, 300, 300)), (300, 0))
    fields = load("digits").predict(page, template=path).fields
    assert [fields[name].text for name in ("number", "single", "any")] == ["7"] * 3
    assert len(fields["pair"].digits) == 2
