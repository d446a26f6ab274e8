from pathlib import Path

import yaml

import capsserve
from capsserve.service.settings import Settings
from tests.deploy.support import DEPLOY, compose_config
from tests.packaging.support import run
from tests.support import ROOT, require_program


def test_compose_builds_this_release_and_publishes_only_on_loopback():
    services = compose_config()["services"]
    server = services["capsserve"]
    assert server["image"] == f"capsserve:{capsserve.__version__}"
    assert Path(server["build"]["context"]) == ROOT
    assert server["read_only"]
    assert {name.removeprefix("CAPSSERVE_").lower() for name in server["environment"]} <= set(Settings.model_fields)
    # The server refuses an empty key, so one that is not set must not be passed on.
    assert server["environment"]["CAPSSERVE_API_KEY"] is None
    assert {port["host_ip"] for service in services.values() for port in service["ports"]} == {"127.0.0.1"}


def test_grafana_is_led_to_prometheus_and_the_dashboard():
    services = compose_config()["services"]
    volumes = [volume for service in services.values() for volume in service.get("volumes", [])]
    mounted = {volume["target"]: Path(volume["source"]) for volume in volumes if volume["type"] == "bind"}
    assert all(source.is_file() for source in mounted.values())

    (provider,) = yaml.safe_load((DEPLOY / "grafana" / "dashboards.yaml").read_text())["providers"]
    assert mounted[provider["options"]["path"] + "/capsserve.json"] == DEPLOY / "grafana" / "dashboard.json"
    (source,) = yaml.safe_load((DEPLOY / "grafana" / "datasources.yaml").read_text())["datasources"]
    assert source["url"] == f"http://prometheus:{services['prometheus']['ports'][0]['target']}"


def test_the_github_workflow_is_valid_and_calls_the_ci_script():
    workflow = ROOT / ".github" / "workflows" / "ci.yaml"
    run(require_program("actionlint"), workflow)
    assert {"run": ".ci/run"} in yaml.safe_load(workflow.read_text())["jobs"]["test"]["steps"]
