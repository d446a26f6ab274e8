"""Every graph that ships, opened by ONNX Runtime alone, against PyTorch."""

from functools import partial

import numpy as np
import onnx
import pytest

from capsserve.backends.onnx.sessions import run_encoder
from capsserve.backends.self_check import first_mismatch, read_reference
from capsserve.bundle import PRETRAINED, open_bundle, read_manifest, shipped_names
from capsserve.tensors import slice_outputs
from tests.export.support import assert_close, plain_session, torch_reference

GRAPHS = {
    f"{name}/{graph.file}": graph for name in shipped_names() for graph in read_manifest(PRETRAINED / name).graphs
}


def with_role(role, precision="fp32"):
    return pytest.mark.parametrize(
        "path", [path for path, graph in GRAPHS.items() if (graph.role, graph.precision) == (role, precision)]
    )


def model_of(path):
    return path.partition("/")[0]


@pytest.mark.parametrize("path", GRAPHS)
def test_a_graph_is_small_standard_and_takes_any_batch(path):
    onnx.checker.check_model(PRETRAINED / path, full_check=True)
    model = onnx.load(PRETRAINED / path, load_external_data=False)
    assert [(entry.domain, entry.version) for entry in model.opset_import] == [("", 19)]
    assert not {"Loop", "Scan", "If", "Einsum"} & {node.op_type for node in model.graph.node}
    for value in (*model.graph.input, *model.graph.output):
        assert value.type.tensor_type.shape.dim[0].dim_param == "batch"
    content = (PRETRAINED / path).read_bytes()
    assert len(content) < 2**18 or GRAPHS[path].precision == "int8"  # Only those hold weights.
    assert b"site-packages" not in content


@pytest.mark.parametrize("model", shipped_names())
def test_the_stored_outputs_are_pytorchs(model):
    images, expected = read_reference(open_bundle(model))
    assert_close(torch_reference(model).infer(images), expected)


@with_role("encoder")
def test_an_encoder_matches_pytorch(path):
    images, expected = read_reference(open_bundle(model_of(path)))
    session = plain_session(PRETRAINED / path)
    for start, stop in [(0, 1), (1, 3), (3, 16)]:
        assert_close(run_encoder(session, images[start:stop]), slice_outputs(expected, start, stop))


@with_role("encoder", "int8")
def test_an_int8_encoder_is_within_its_bound_of_pytorch(path):
    infer = partial(run_encoder, plain_session(PRETRAINED / path))
    assert first_mismatch(infer, *read_reference(open_bundle(model_of(path))), "int8", [1, 3]) is None


@with_role("decoder")
def test_a_decoder_matches_pytorch(path):
    poses = read_reference(open_bundle(model_of(path)))[1]["poses"]
    session = plain_session(PRETRAINED / path)
    for size in (1, 7):
        inputs = {"poses": poses[-size:], "mask": np.eye(size, poses.shape[1], dtype=np.float32)}
        expected = torch_reference(model_of(path)).reconstruct(**inputs)
        np.testing.assert_allclose(session.run(None, inputs)[0], expected, atol=1e-4)


@with_role("draws")
def test_draws_match_pytorch(path):
    images = read_reference(open_bundle(model_of(path)))[0][-3:]
    found = plain_session(PRETRAINED / path).run(None, {"image": images})[0]
    np.testing.assert_allclose(found, torch_reference(model_of(path)).draws(images), atol=1e-4)
