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


def test_the_bento_lists_its_routes_and_says_that_it_is_for_a_cpu(bento):
    described = yaml.safe_load((bento / "bento.yaml").read_text())
    assert (described["labels"]["device"], described["schema"]["routes"][0]["route"]) == ("cpu", "/v1/predict")
    assert {"/v1/predict", "/v1/template"} <= set(yaml.safe_load((bento / "apis/openapi.yaml").read_text())["paths"])


def test_a_bento_for_a_gpu_carries_tensorrt_and_a_stored_model(checkout, tmp_path):
    variables = os.environ | {"BENTOML_HOME": str(tmp_path), "BENTOML_DO_NOT_TRACK": "True"}
    run(sys.executable, "-m", "capsserve", "store", "em-mnist", "mine:1", env=variables)
    variables |= {"CAPSSERVE_BACKEND": "tensorrt", "CAPSSERVE_MODEL": "mine:latest"}
    run(sys.executable, "-m", "bentoml", "build", "--version", "gpu", cwd=checkout, env=variables)
    bento = tmp_path / "bentos" / "capsserve" / "gpu"
    described = yaml.safe_load((bento / "bento.yaml").read_text())
    [service] = described["services"]
    assert ([model["tag"] for model in service["models"]], service["config"]["resources"]) == (["mine:1"], {"gpu": 1})
    kept = {entry["name"]: entry["value"] for entry in described["envs"]}
    assert (kept["CAPSSERVE_BACKEND"], kept["CAPSSERVE_MODEL"]) == ("tensorrt", "mine:latest")
    assert "tensorrt>=10" in (bento / "env/python/requirements.txt").read_text()
