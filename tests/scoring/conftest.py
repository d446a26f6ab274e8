import functools

import pytest

from capsserve.reading.options import ReadOptions
from capsserve.scoring.job import Job
from capsserve.scoring.runners import LocalRunner
from capsserve.scoring.scorer import Compute
from tests.scoring.support import Faults


@pytest.fixture(scope="session")
def score():
    """Run a job in this process, with each model loaded once."""
    runner = functools.cache(lambda model: LocalRunner(model, Compute(workers=1)))

    def run(folder, out, *, model="digits", report=None, resume=False, overwrite=False, **options):
        extras = {key: options.pop(key) for key in ("tables", "corrections") if key in options}
        job = Job(str(folder), str(out), report and str(report), resume=resume, overwrite=overwrite, **extras)
        return job.run(runner(model), ReadOptions(**options))

    return run


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "images").mkdir()
    return tmp_path / "images"


@pytest.fixture
def faults(tmp_path):
    return Faults(tmp_path / "faults")
