import functools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

import capsserve
from capsserve.bundle import PRETRAINED, open_bundle
from capsserve.service.http.app import ROUTES
from capsserve.service.inference.repository import list_versions
from capsserve.service.settings import Settings
from tests.deploy.support import DEPLOY
from tests.packaging.support import run
from tests.support import ROOT, SAMPLES, require_program

KUBERNETES = DEPLOY / "kubernetes"
KUBERNETES_VERSION = "1.34"
_KSERVE_ONLY = {"minReplicas", "maxReplicas", "scaleMetric", "scaleTarget"}


@functools.cache
def overlay(name):
    return list(yaml.safe_load_all(run(require_program("kustomize"), "build", KUBERNETES / name)))


def manifest(name):
    return yaml.safe_load((KUBERNETES / f"{name}.yaml").read_text())


def of_kind(name, kind):
    return [resource for resource in overlay(name) if resource["kind"] == kind]


def pod_of(name):
    if name == "kserve":
        return {key: value for key, value in manifest(name)["spec"]["predictor"].items() if key not in _KSERVE_ONLY}
    if name == "publish":
        return manifest(name)["spec"]["template"]["spec"]
    if name == "rayjob":
        return manifest(name)["spec"]["rayClusterSpec"]["workerGroupSpecs"][0]["template"]["spec"]
    return of_kind(name, "Deployment")[0]["spec"]["template"]["spec"]


def validate(resource):
    kubernetes_validate.validate(resource, KUBERNETES_VERSION, strict=True)


@pytest.mark.parametrize("name", ["cpu", "gpu", "versions"])
def test_an_overlay_fits_the_kubernetes_schemas_and_its_parts_find_each_other(name):
    for resource in overlay(name):
        validate(resource)
    (deployment,) = of_kind(name, "Deployment")
    labels = deployment["spec"]["template"]["metadata"]["labels"]
    ports = {port["name"] for port in pod_of(name)["containers"][0]["ports"]}
    for service in of_kind(name, "Service"):
        assert service["spec"]["selector"] == labels
        assert {port["targetPort"] for port in service["spec"]["ports"]} <= ports
    for watcher in [*of_kind(name, "PodDisruptionBudget"), manifest("podmonitor")]:
        assert watcher["spec"]["selector"]["matchLabels"] == labels
    assert labels[manifest("podmonitor")["spec"]["jobLabel"]] == "capsserve"
    (autoscaler,) = of_kind(name, "HorizontalPodAutoscaler")
    assert autoscaler["spec"]["scaleTargetRef"]["name"] == deployment["metadata"]["name"]


@pytest.mark.parametrize("name", ["cpu", "gpu", "versions", "publish", "kserve", "rayjob"])
def test_a_pod_is_valid_unprivileged_and_runs_this_release(name):
    pod, tag = pod_of(name), {"gpu": "-tensorrt", "rayjob": "-ray"}.get(name, "")
    validate({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": pod})
    (container,) = pod["containers"]
    assert container["image"] == f"capsserve:{capsserve.__version__}{tag}"
    assert pod["securityContext"]["runAsNonRoot"]
    assert "fsGroup" not in pod["securityContext"] or pod["securityContext"]["fsGroupChangePolicy"] == "OnRootMismatch"
    assert container["securityContext"]["capabilities"] == {"drop": ["ALL"]}
    assert {mount["name"] for mount in container["volumeMounts"]} == {volume["name"] for volume in pod["volumes"]}


@pytest.mark.parametrize("name", ["cpu", "gpu", "versions", "kserve"])
def test_a_serving_pod_agrees_with_the_server(name, monkeypatch):
    pod = pod_of(name)
    (container,) = pod["containers"]
    for variable in container["env"]:
        assert (
            variable["name"] == "PROTOCOL"
            or variable["name"].removeprefix("CAPSSERVE_").lower() in Settings.model_fields
        )
        monkeypatch.setenv(variable["name"], variable.get("value", "from a secret"))
    settings = Settings()
    assert settings.api_key.get_secret_value() == "from a secret"
    assert [port["containerPort"] for port in container["ports"]] == [settings.port, settings.grpc_port]
    assert pod["terminationGracePeriodSeconds"] > settings.shutdown_delay + settings.shutdown_timeout
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert not ROUTES[container[probe]["httpGet"]["path"]].needs_key


def test_the_gpu_pod_keeps_engines_where_the_image_looks_for_them():
    pod = pod_of("gpu")
    cache = re.search(r"XDG_CACHE_HOME=(\S+)", (ROOT / "Dockerfile").read_text())[1]
    (claim,) = of_kind("gpu", "PersistentVolumeClaim")
    assert {"name": "engines", "mountPath": cache} in pod["containers"][0]["volumeMounts"]
    assert {"name": "engines", "persistentVolumeClaim": {"claimName": claim["metadata"]["name"]}} in pod["volumes"]


def test_the_publishing_job_adds_a_whole_version_and_replaces_none(tmp_path):
    *shell, script = pod_of("publish")["containers"][0]["command"]
    variables = os.environ | {"BUNDLE": str(PRETRAINED / "em-mnist"), "NAME": "digits", "VERSION": "2"}
    command = [*shell, script.replace("/models", str(tmp_path))]
    assert [subprocess.run(command, env=variables, check=False).returncode for _ in range(2)] == [0, 1]
    assert {version: open_bundle(path).manifest.name for version, path in list_versions(tmp_path).items()} == {
        ("digits", "2"): "em-mnist"
    }


def test_the_operators_get_what_they_need_to_start():
    assert manifest("rayjob")["spec"]["rayClusterSpec"]["authOptions"] == {"mode": "token"}
    assert {"name": "PROTOCOL", "value": "v2"} in pod_of("kserve")["containers"][0]["env"]


def test_the_ray_job_names_the_pinned_ray():
    version = manifest("rayjob")["spec"]["rayClusterSpec"]["rayVersion"]
    assert f"ray=={version}" in (ROOT / "constraints.txt").read_text().split()


@pytest.mark.slow
def test_the_ray_job_fails_only_when_a_retry_could_help(tmp_path):
    """On the local runner: the scoring tests cover `--runner ray --address`."""
    script = manifest("rayjob")["spec"]["entrypoint"].replace("/data", str(tmp_path))
    script = script.replace("--runner ray --address auto", "--runner local")
    variables = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}

    def exit_code():
        return subprocess.run(["sh", "-c", script], env=variables, capture_output=True, check=False).returncode

    assert exit_code() != 0, "the volume has no pictures"
    shutil.copytree(SAMPLES, tmp_path / "pictures")
    (tmp_path / "pictures" / "broken.png").write_bytes(b"not a picture")
    assert exit_code() == 0
    assert (tmp_path / "scores.parquet").exists()
