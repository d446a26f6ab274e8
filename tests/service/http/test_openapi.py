import subprocess
import sys

import jsonschema_rs
import pytest

from capsserve.service.http.app import ROUTES
from tests.service.support import OVERLAP, start_server

TEMPLATE = '{"regions": [{"name": "in", "box": [0, 0, 280, 280]}, {"name": "out", "box": [900, 900, 9, 9]}]}'


def test_every_route_of_the_api_is_described(http):
    described = set(http.get("/openapi.json").json()["paths"])
    assert {path for path in ROUTES if path.startswith(("/v1", "/v2"))} <= described
    assert {path.replace("/versions/{version}", "") for path in described} <= set(ROUTES)


@pytest.mark.parametrize("options", [{}, {"digits": "row"}, {"template": TEMPLATE}])
def test_predictions_have_only_described_fields(http, options):
    options = options | {"poses": True, "reconstructions": True, "crop": True}
    components = http.get("/openapi.json").json()["components"]
    components["schemas"]["Prediction"]["additionalProperties"] = False
    schema = {"$ref": "#/components/schemas/Prediction", "components": components}
    for prediction in http.post("/v1/predict", files={"a": OVERLAP, "b": b""}, params=options).json()["predictions"]:
        jsonschema_rs.validate(schema, prediction)


@pytest.mark.slow
def test_schemathesis_finds_nothing(tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    with start_server() as server:
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json", "--checks", checks]
        command += ["--max-examples", "20", "--seed", "1", "--suppress-health-check", "all", "--request-timeout", "120"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stdout + result.stderr
        assert server.metric("requests_total") > 100
