import functools
import os
import signal
import subprocess
from pathlib import Path

import pytest
from hypothesis import settings

import capsserve
from tests.support import require_program, sample_digits

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and the programs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a server or an install run in one process: those of a file, and all of packaging/."""
    for item in items:
        folder = "-".join(item.path.parent.relative_to(Path(__file__).parent).parts)
        item.add_marker(pytest.mark.xdist_group(folder if folder == "packaging" else f"{folder}-{item.path.stem}"))


@pytest.fixture(scope="session")
def large_data():
    """The folder described in tests/data/README.md."""
    if not os.environ.get("CAPSSERVE_TEST_DATA"):
        pytest.skip("CAPSSERVE_TEST_DATA is not set")
    return Path(os.environ["CAPSSERVE_TEST_DATA"])


@pytest.fixture(scope="session")
def only_loopback():
    """The start of a command that runs in a new network namespace."""
    bring_up = ["sh", "-c", f'{require_program("ip")} link set lo up && exec "$@"', "sh"]
    for flags in (["--net"], ["--net", "--map-root-user"]):
        command = [require_program("unshare"), *flags, *bring_up]
        if subprocess.run([*command, "true"], capture_output=True, check=False).returncode == 0:
            return command
    return (pytest.fail if os.environ.get("CI") else pytest.skip)("cannot make a network namespace")


@pytest.fixture(scope="session")
def mnist():
    return sample_digits()


@pytest.fixture(scope="session")
def load():
    """`capsserve.load`, with each model loaded once for the whole run."""
    return functools.cache(capsserve.load)
