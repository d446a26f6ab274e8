"""Each rewrite against the graph or the router that it replaces, on shapes that no shipped model has."""

from functools import partial

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

from capsserve.bundle.architecture import CapsuleArchitecture
from capsserve.export.passes import routing
from capsserve.export.passes.batch_last import rewrite_convolutions
from capsserve.export.passes.convolutions import find_convolutions, plan_convolutions
from capsserve.export.passes.editing import Editor
from capsserve.export.passes.patches import thin_convolutions_as_products
from capsserve.export.passes.toom_cook import Axis
from capsserve.nn.networks import build_network
from capsserve.nn.squash import EPSILON
from tests.export.support import TINY, plain_session

windows = st.tuples(st.integers(1, 9), st.integers(1, 3), st.integers(0, 2))  # Kernel, stride, padding.


def make_model(nodes, input_shape, outputs, arrays):
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", *input_shape])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(array.astype(np.float32), name) for name, array in arrays.items()],
    )
    domains = [helper.make_opsetid("", 19), helper.make_opsetid(routing.ROUTING_DOMAIN, 1)]
    return onnx.shape_inference.infer_shapes(helper.make_model(graph, opset_imports=domains, ir_version=9))


def convolutions(input_shape, layers, **options):
    random, nodes, arrays = np.random.default_rng(0), [], {}
    features, channels = "x", input_shape[0]
    for index, (kernel, stride, padding) in enumerate(layers):
        arrays[f"w{index}"] = random.normal(0, 1 / (kernel * channels**0.5), (32, channels, kernel, kernel))
        arrays[f"b{index}"] = random.normal(0, 0.1, 32)
        window = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [padding] * 4}
        nodes.append(helper.make_node("Conv", [features, f"w{index}", f"b{index}"], [f"c{index}"], **window, **options))
        nodes.append(helper.make_node("Relu", [f"c{index}"], [features := f"r{index}"]))
        channels = 32
    return make_model(nodes, input_shape, [features], arrays)


def assert_same_results(rewritten, model, input_shape):
    images = np.random.default_rng(1).random((3, *input_shape), np.float32)
    found, expected = (plain_session(each).run(None, {"x": images})[0] for each in (rewritten, model))
    np.testing.assert_allclose(found, expected, atol=1e-3)


@given(window=windows, inputs=st.integers(9, 24), data=st.data())
def test_toom_cook_equals_direct_convolution(window, inputs, data):
    kernel, stride, padding = window
    random = np.random.default_rng(0)
    signal, taps = random.normal(size=inputs), random.normal(size=kernel)
    expected = np.correlate(np.pad(signal, padding), taps)[::stride]
    axis = Axis(inputs, len(expected), kernel, stride, padding)
    found = sum(
        phase.output_transform()
        @ ((phase.kernel_transform() @ taps).repeat(phase.tiles) * (phase.input_transform() @ signal[phase.positions]))
        for phase in axis.phases(data.draw(st.sampled_from(axis.tiles())))
    )
    np.testing.assert_allclose(found, expected, atol=1e-9)


@settings(max_examples=15)
@given(channels=st.sampled_from([1, 3, 20]), first=windows, second=windows)
def test_batch_last_convolutions_give_the_same_features(channels, first, second):
    model = convolutions(shape := (channels, 33, 38), [first, second])
    edit = Editor(model)
    plans = plan_convolutions(find_convolutions(edit))
    assert_same_results(rewrite_convolutions(edit, plans), model, shape)


def test_the_papers_primary_convolution_costs_an_eighth():
    model = convolutions((32, 20, 20), [(9, 2, 0)])
    edit = Editor(model)
    (plan,) = plan_convolutions(find_convolutions(edit))
    assert plan.weights * 8 < plan.convolution.multiply_adds
    assert "Conv" not in {node.op_type for node in rewrite_convolutions(edit, [plan]).graph.node}


def test_a_dilated_convolution_is_left_alone():
    assert find_convolutions(Editor(convolutions((32, 20, 20), [(3, 1, 0)], dilations=[2, 2]))) == []


@settings(max_examples=15)
@given(channels=st.sampled_from([1, 3, 8]), window=windows)
def test_a_thin_convolution_as_a_product_gives_the_same_features(channels, window):
    model = convolutions(shape := (channels, 14, 17), [window])
    rewritten = thin_convolutions_as_products(model)
    assert "Conv" not in {node.op_type for node in rewritten.graph.node}
    assert_same_results(rewritten, model, shape)


@pytest.mark.parametrize("iterations", [1, 2, 4])
@pytest.mark.parametrize(
    "form", [routing.with_votes, routing.without_votes, partial(routing.without_votes, cached=True)]
)
def test_routing_as_products_equals_the_reference(form, iterations, monkeypatch):
    monkeypatch.setattr(routing, "_BLOCK_VALUES", 600)  # Seven uneven blocks.
    torch.manual_seed(0)
    network = build_network(CapsuleArchitecture(**TINY | {"routing": {"iterations": iterations}})).requires_grad_(False)
    features = torch.randn(5, 24, 20, 26)
    grid, transforms = network.primary.conv(features).numpy(), network.classes.transforms.numpy()
    node = helper.make_node(
        routing.ROUTING_NODE,
        ["x", "transforms"],
        ["poses", "scores"],
        domain=routing.ROUTING_DOMAIN,
        iterations=iterations,
        epsilon=EPSILON,
    )
    model = routing.expand_routing(make_model([node], grid.shape[1:], node.output, {"transforms": transforms}), form)
    found = plain_session(model).run(None, {"x": grid})
    for values, expected in zip(found, network.classes(network.primary(features)), strict=True):
        np.testing.assert_allclose(values, expected, atol=1e-5)
