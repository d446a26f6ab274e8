import numpy as np
import pytest
import tritonclient.grpc
from tritonclient.utils import InferenceServerException

from tests.service.support import OVERLAP, SEVEN, as_tensor, assert_refused, http_client, start_server, triton_infer
from tests.support import encode

MODEL = "uncertainty-mnist"


@pytest.mark.slow
def test_uncertainty_comes_on_request_on_every_protocol(load, mnist):
    files = [encode(digit) for digit in mnist[0][:3]]
    expected = [each.uncertainty for each in load(MODEL).predict(files, raw=True, uncertainty=True)]
    with (
        start_server("--model", MODEL) as server,
        http_client(server) as http,
        tritonclient.grpc.InferenceServerClient(server.grpc_address) as triton,
    ):
        assert http.get("/v1/models").json()["models"][0]["uncertainty"]
        assert "uncertainty" in [each.name for each in triton.get_model_metadata(MODEL).outputs]
        answer = http.post("/v1/predict?raw=1&uncertainty=1", files=[("images", file) for file in files]).json()
        found = [[each["uncertainty"] for each in answer["predictions"]]]
        for content in (files, as_tensor(mnist[0][:3])):
            result = triton_infer(triton, content, MODEL, ["uncertainty"], parameters={"raw": True})
            found.append(result.as_numpy("uncertainty"))
        np.testing.assert_allclose(found, [expected] * 3, atol=1e-4)
        assert max(expected) > 0
        assert triton_infer(triton, [OVERLAP], MODEL).as_numpy("uncertainty") is None


def test_other_models_refuse_it(http, triton):
    assert_refused(http.post("/v1/predict?uncertainty=true", content=SEVEN), 400, "bad_request", "no uncertainty")
    with pytest.raises(InferenceServerException, match="no uncertainty"):
        triton_infer(triton, [SEVEN], outputs=["uncertainty"])
