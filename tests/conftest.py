import functools
import os
from pathlib import Path

import pytest
from hypothesis import settings

import capsserve
from tests.support import sample_digits

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def large_data():
    """The folder described in tests/data/README.md."""
    if not os.environ.get("CAPSSERVE_TEST_DATA"):
        pytest.skip("CAPSSERVE_TEST_DATA is not set")
    return Path(os.environ["CAPSSERVE_TEST_DATA"])


@pytest.fixture(scope="session")
def mnist():
    return sample_digits()


@pytest.fixture(scope="session")
def load():
    """`capsserve.load`, with each model loaded once for the whole run."""
    return functools.cache(capsserve.load)
