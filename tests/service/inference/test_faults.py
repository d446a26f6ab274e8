"""One scenario of the fault script. The others depend on time or take minutes, and are run by hand."""

import asyncio

import pytest

from benchmarks.serving.faults import bad_images


@pytest.mark.slow
def test_good_requests_are_answered_correctly_among_bad_ones():
    passed, report = asyncio.run(bad_images())
    assert passed, report
    assert report.startswith("2700 good")
