"""What a release stored of the work with forms opens whole in this one. Never edit stored/."""

import json
import os
import shutil
from dataclasses import asdict

import numpy as np
import pytest

import capsserve
from capsserve.bundle import open_bundle
from capsserve.evaluation.label_files import read_labels
from capsserve.reading.template import read_template
from tests.compatibility.freeze import MODIFIED_NS, STORED
from tests.compatibility.freeze_forms import probe, scoring_arguments
from tests.compatibility.test_stored import assert_kept, read_json
from tests.scoring.support import read_csv
from tests.support import SAMPLES, run_cli


@pytest.fixture(params=sorted(path.parent for path in STORED.glob("*/reader")), ids=lambda folder: folder.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


@pytest.mark.parametrize("backend", ["onnxruntime", "torch"])
def test_a_fine_tuned_line_reader_gives_the_scores_that_it_gave(stored, backend):
    reader = capsserve.load(stored / "reader", backend, "cpu")
    np.testing.assert_allclose(
        reader.infer(probe())["scores"][0, :4], read_json(stored / "expected-scores.json"), atol=1e-4
    )
    assert_kept(
        read_json(stored / "reader/model.json"), open_bundle(stored / "reader").manifest.model_dump(mode="json")
    )
    assert [each.error for each in reader.predict([SAMPLES / "seven.png", SAMPLES / "page.png"])] == [None, None]


def test_a_template_keeps_its_reference_and_types(stored):
    written, template = read_json(stored / "exam.json"), read_template(stored / "exam.json")
    assert_kept(written["regions"], json.loads(json.dumps(asdict(template)["regions"], default=str)))
    assert template.reference.startswith("data:")


def test_a_corrected_table_keeps_its_labels(stored):
    rows = read_csv(stored / "corrected.csv")
    labels = read_labels(stored / "corrected.csv", ["student", "fee"])
    assert [(each.page, each.text) for each in labels] == [
        (int(row["page"]), row[name]) for row in rows for name in ("student", "fee")
    ]


def test_a_scoring_run_over_a_pdf_resumes_with_its_template(stored):
    before = read_csv(stored / "scores.csv")
    os.utime(stored / "scans/three-pages.pdf", ns=(MODIFIED_NS, MODIFIED_NS))
    result = run_cli(*scoring_arguments(stored), "--resume", "--json")
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["scored"] == 3
    kept = ["source", "page", "date_value", "fee_value"]
    assert [[row[name] for name in kept] for row in read_csv(stored / "scores.csv")] == [
        [row[name] for name in kept] for row in before
    ]
