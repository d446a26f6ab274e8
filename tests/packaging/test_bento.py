import os
import re
import sys

import pytest
import yaml

from tests.packaging.containers import link_tree
from tests.packaging.support import assert_reads_on_both_ports, assert_stayed_inside, run

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def bento(checkout, tmp_path_factory):
    home = tmp_path_factory.mktemp("bentoml")
    variables = os.environ | {"BENTOML_HOME": str(home), "BENTOML_DO_NOT_TRACK": "True"}
    run(sys.executable, "-m", "bentoml", "build", "--version", "test", cwd=checkout, env=variables)
    return home / "bentos" / "capsserve" / "test"


@pytest.fixture(scope="module")
def container_variables(bento):
    return {entry["name"]: entry["value"] for entry in yaml.safe_load((bento / "bento.yaml").read_text())["envs"]}


def test_the_bento_holds_every_shipped_model(bento, checkout):
    for name in run("git", "ls-files", "capsserve/pretrained", cwd=checkout).splitlines():
        assert (bento / "src" / name).read_bytes() == (checkout / name).read_bytes()


def test_the_container_of_the_bento_installs_the_same_packages_as_ours(bento, container_variables, builder):
    """So the clean environment below is the one that the Bento asks for."""
    dockerfile = (bento / "env" / "docker" / "Dockerfile").read_text()
    assert dockerfile.index("./src/constraints.txt") < dockerfile.index("uv --directory $INSTALL_ROOT pip install")
    resolve = ["--directory", bento / "src", "pip", "compile", bento / "env" / "python" / "requirements.txt"]
    asked = run(sys.executable, "-m", "uv", *resolve, "--python", sys.executable, env=os.environ | container_variables)
    installed = builder.build("dependencies").change("pip freeze")
    assert _pins(asked) == _pins(installed)


def test_the_bento_serves_both_ports_where_capsserve_is_not_installed(bento, container_variables, clean_image, data):
    link_tree(bento, clean_image.path("/bento"))
    variables = container_variables | {"BENTOML_HOME": "/tmp/bentoml", "BENTOML_CONTAINERIZED": "true"}
    with clean_image.start(data, "bentoml", "serve", "/bento", **variables) as server:
        assert_reads_on_both_ports(server)
        listening = server.execute("ss", "--listening", "--tcp", "--numeric").stdout
        assert sorted(re.findall(r"(?:0\.0\.0\.0|\*):(\d+)", listening)) == ["3000", "8001"]
        assert server.stop() == 0
    assert_stayed_inside(server)


def _pins(text):
    return set(re.findall(r"(?m)^\S+==\S+", text.lower().replace("_", "-")))
