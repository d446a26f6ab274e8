import csv
import json
import sys
import tarfile
import tomllib
import zipfile
from itertools import chain

import pytest
from packaging.requirements import Requirement

import capsserve
from tests.packaging.support import assert_reads_on_both_ports, assert_stayed_inside, run
from tests.support import ROOT

pytestmark = pytest.mark.slow

RELEASE = f"capsserve-{capsserve.__version__}"
SITE_PACKAGES = f"/opt/venv/lib/python3.{sys.version_info.minor}/site-packages"


@pytest.fixture(scope="module")
def dist(checkout, tmp_path_factory):
    """`build` makes the sdist, and the wheel from the sdist."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, checkout)
    return folder


def tracked_files(checkout, *folders):
    return set(run("git", "ls-files", *folders, cwd=checkout).splitlines())


def test_the_sdist_holds_every_tracked_file(checkout, dist):
    with tarfile.open(dist / f"{RELEASE}.tar.gz") as sdist:
        assert tracked_files(checkout) - {name.removeprefix(f"{RELEASE}/") for name in sdist.getnames()} == set()


def test_the_wheel_holds_every_file_of_the_package_and_no_other(checkout, dist):
    roots = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]
    expected = {
        package.replace(".", "/") + name.removeprefix(folder)
        for package, folder in roots.items()
        for name in tracked_files(checkout, folder)
    }
    with zipfile.ZipFile(dist / f"{RELEASE}-py3-none-any.whl") as wheel:
        assert {name for name in wheel.namelist() if not name.startswith(f"{RELEASE}.dist-info/")} == expected


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_an_install_predicts_scores_and_serves_with_no_torch_and_no_outside_connection(
    source, checkout, dist, clean_image, data
):
    requirement = {
        "wheel": dist / f"{RELEASE}-py3-none-any.whl",
        "sdist": dist / f"{RELEASE}.tar.gz",
        "git": f"git+{checkout.as_uri()}",
    }[source]
    site_packages = clean_image.path(SITE_PACKAGES)
    before = {path.name for path in site_packages.iterdir()}
    clean_image.change(f"pip install {requirement}", dist, checkout)
    assert {path.name for path in site_packages.iterdir()} - before == {"capsserve", f"{RELEASE}.dist-info"}
    assert (site_packages / "capsserve" / "py.typed").exists()
    assert "torch" not in before

    predict = clean_image.run(data, "capsserve", "predict", "pictures/seven.png", "--json")
    assert json.loads(predict.output)["digits"] == [7]
    assert_stayed_inside(predict)

    score = clean_image.run(data, "capsserve", "score", "pictures", "--out", "scores.csv", "--report", "report.html")
    assert score.process.returncode == 0, score.output
    with (data / "scores.csv").open(encoding="utf-8-sig") as table:
        assert {row["source"]: row["digits"] for row in csv.DictReader(table)}["seven.png"] == "7"
    assert_stayed_inside(score)

    with clean_image.start(data, "capsserve", "serve", CAPSSERVE_SHUTDOWN_DELAY="0") as server:
        assert_reads_on_both_ports(server)
        assert server.stop() == 0
    assert_stayed_inside(server)


def test_every_shipped_model_predicts_from_a_plain_install(builder, data):
    names = sorted(path.parent.name for path in (ROOT / "capsserve" / "pretrained").glob("*/model.json"))
    names.remove("finder")  # It reads nothing alone, and every other model runs it.
    script = f"import capsserve\nfor name in {names}: print(capsserve.load(name).predict('pictures/seven.png').digits)"
    container = builder.build("cpu").run(data, "python", "-c", script)
    assert container.process.returncode == 0, container.output
    assert [7 in json.loads(line) for line in container.output.splitlines()] == [True] * len(names)


@pytest.mark.parametrize("command", ["train quickstart --out run", "export digits --out bundle"])
def test_a_command_that_needs_torch_names_the_extra(command, builder, data):
    container = builder.build("cpu").run(data, "capsserve", *command.split())
    assert container.process.returncode == 1, container.output
    (line,) = container.output.splitlines()
    assert line.startswith("error: ")
    assert "[train]" in line


@pytest.mark.parametrize("platform", ["linux x86_64", "linux aarch64", "win32 AMD64", "darwin arm64"])
def test_every_platform_gets_one_onnx_runtime_with_any_extras(platform):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    listed = map(Requirement, chain(project["dependencies"], *project["optional-dependencies"].values()))
    machine = dict(zip(["sys_platform", "platform_machine"], platform.split(), strict=True))
    chosen = {each.name for each in listed if each.marker is None or each.marker.evaluate(machine)}
    assert len(chosen & {"onnxruntime", "onnxruntime-gpu"}) == 1
