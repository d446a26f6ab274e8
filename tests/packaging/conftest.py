import os
import shutil
import subprocess

import pytest

from tests.packaging.containers import Builder
from tests.packaging.support import run
from tests.support import ROOT, SAMPLES, require_program


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    """A repository with one commit: the working tree, less what git ignores."""
    if not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    git, folder = require_program("git"), tmp_path_factory.mktemp("checkout")
    for name in run(git, "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "Snapshot"]):
        run(git, *author, "-c", "core.compression=0", *command, cwd=folder)
    return folder


@pytest.fixture(scope="session")
def builder(checkout, tmp_path_factory):
    """Its `dependencies` stage is the one costly install: every dependency of a plain install, and nothing else."""
    probe = [require_program("bwrap"), "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    if subprocess.run(probe, capture_output=True, check=False).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("bubblewrap may not make namespaces here")
    folder = tmp_path_factory.mktemp("images")
    yield Builder(checkout, folder)
    shutil.rmtree(folder)


@pytest.fixture
def clean_image(builder, tmp_path_factory):
    """An environment that has the dependencies, but neither capsserve nor its source."""
    image = builder.build("dependencies").fork(tmp_path_factory.mktemp("clean") / "root")
    image.workdir = "/"
    yield image
    shutil.rmtree(image.root)


@pytest.fixture
def data(tmp_path):
    """A container's /data."""
    shutil.copytree(SAMPLES, tmp_path / "data" / "pictures")
    return tmp_path / "data"
