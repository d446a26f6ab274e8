import json
import re
import shutil
from pathlib import Path

import httpx
import numpy as np
import pytest
import yaml

from tests.deploy.support import DEPLOY, compose_config
from tests.harness.servers import HOST, free_ports, run_server, wait_until
from tests.packaging.support import SEVEN, run
from tests.service.support import http_client, start_server
from tests.support import encode, require_program

ALERTS = DEPLOY / "prometheus" / "alerts.yaml"
ALERT_CASES = Path(__file__).with_name("alerts.yaml")
RULES = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
PANELS = json.loads((DEPLOY / "grafana" / "dashboard.json").read_text())["panels"]
API_KEY = "a key: with 'quotes' # and more"


def test_alerts_fire_when_they_should_and_only_then():
    run(require_program("promtool"), "test", "rules", ALERT_CASES)
    assert set(re.findall(r'alertname="(\w+)"', ALERT_CASES.read_text())) == {rule["alert"] for rule in RULES}


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    """Compose's Prometheus, scraping a real server that has had good and bad requests. Gives a function to query it."""
    folder = tmp_path_factory.mktemp("prometheus")
    shutil.copy(ALERTS, folder)
    config = yaml.safe_load(compose_config(CAPSSERVE_API_KEY=API_KEY)["configs"]["prometheus"]["content"])
    ports = free_ports()
    command = [
        require_program("prometheus"),
        f"--config.file={folder}/prometheus.yml",
        f"--storage.tsdb.path={folder}/data",
        f"--web.listen-address={HOST}:{ports[0]}",
    ]

    def query(expression):
        response = httpx.get(f"http://{HOST}:{ports[0]}/api/v1/query", params={"query": expression}, trust_env=False)
        assert response.status_code == 200, response.text
        return [float(series["value"][1]) for series in response.json()["data"]["result"]]

    with start_server(api_key=API_KEY) as server, http_client(server, headers={"x-api-key": API_KEY}) as client:
        config["global"] = {"scrape_interval": "1s"}
        config["scrape_configs"][0]["static_configs"] = [{"targets": [f"{HOST}:{server.port}"]}]
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        with run_server(command, ports, {}, lambda started: started.answers("/-/ready")):
            # A rate needs a series to be scraped at two values.
            for total in (1, 2):
                for body in (SEVEN.read_bytes(), encode(np.full((40, 40), 255, np.uint8)), b"not a picture"):
                    client.post("/v1/predict?min_confidence=1", content=body)
                wait_until(lambda total=total: query('capsserve_requests_total{status="400"}') == [total], 0.3)
            yield query


@pytest.mark.slow
@pytest.mark.parametrize("panel", PANELS, ids=lambda panel: panel["title"])
def test_every_dashboard_query_has_data(panel, prometheus):
    for target in panel["targets"]:
        values = prometheus(target["expr"].replace("$model", "digits").replace("$__rate_interval", "10m"))
        assert values, target["expr"]
        assert np.isfinite(values).all(), target["expr"]


@pytest.mark.slow
@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule["alert"])
def test_alerts_read_series_that_the_service_has(rule, prometheus):
    for name, labels in re.findall(r"\b(up|capsserve_\w+)(?:\{(.*?)\})?", rule["expr"]):
        # A healthy server has no series for a failure, so of a label that is not matched exactly, ask for any value.
        selector = re.sub(r'(?:=~|!=)"[^"]*"', '=~".+"', labels)
        assert prometheus(f"{name}{{{selector}}}"), f"{name}{{{labels}}}"
