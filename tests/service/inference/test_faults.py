"""One scenario of the fault script. The others depend on time or take minutes, and are run by hand."""

import pytest

from tests.support import run_benchmark


@pytest.mark.slow
def test_good_requests_are_answered_correctly_among_bad_ones():
    assert "2700 good ones right, 300 bad refused, 0 wrong" in run_benchmark("serving.faults", "bad_images")
