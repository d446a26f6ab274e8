"""Bundles whose checksums are right and whose contents are not."""

import json
import shutil

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from safetensors.numpy import load_file, save_file

import capsserve
from capsserve.bundle import PRETRAINED, open_bundle, read_manifest, seal_bundle
from capsserve.errors import BundleError
from tests.support import SAMPLES, assert_one_line_error, run_cli


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(PRETRAINED / "digits", tmp_path / "model")


def refused(folder, words):
    seal_bundle(folder, read_manifest(folder))
    with pytest.raises(BundleError, match=words) as raised:
        capsserve.load(folder)
    assert "\n" not in str(raised.value)


def external(location):
    tensor = TensorProto(name="outside", data_type=TensorProto.UINT8, dims=[4], data_location=TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value=location)
    return tensor


def in_a_branch(model, tensor):
    branch = helper.make_graph([], "branch", [], [helper.make_empty_tensor_value_info("outside")], [tensor])
    model.graph.node.append(helper.make_node("If", ["image"], ["chosen"], then_branch=branch, else_branch=branch))


def as_a_constant(model, tensor):
    model.graph.node.append(helper.make_node("Constant", [], ["outside"], value=tensor))


def in_a_function(model, tensor):
    model.functions.add(name="f").node.append(helper.make_node("Constant", [], ["outside"], value=tensor))


@pytest.mark.parametrize(
    ("place", "location"),
    [
        (lambda model, tensor: model.graph.initializer.append(tensor), "notes.txt"),
        (lambda model, tensor: model.graph.sparse_initializer.add(values=tensor), "notes.txt"),
        (in_a_branch, "notes.txt"),
        (in_a_branch, "weights.safetensors"),  # There it would be looked for in the working directory.
        (as_a_constant, "../notes.txt"),
        (in_a_function, "notes.txt"),
    ],
)
def test_a_graph_names_no_file_but_its_weights(copy, place, location):
    model = onnx.load(copy / "decoder.onnx", load_external_data=False)
    place(model, external(location))
    (copy / "decoder.onnx").write_bytes(model.SerializeToString())
    refused(copy, f"decoder.onnx reads the file '{location}'")


def test_a_graph_has_only_standard_operators_and_no_nan(copy):
    model = onnx.load(copy / "encoder-int8.onnx")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([np.nan]), "spoilt"))
    onnx.save(model, copy / "encoder-int8.onnx")
    refused(copy, "encoder-int8.onnx holds NaN")
    model.graph.node.append(helper.make_node("EPContext", [], ["loaded"], domain="com.microsoft"))
    onnx.save(model, copy / "encoder-int8.onnx")
    refused(copy, "not standard ONNX")


@pytest.mark.parametrize("content", [b"", b"text"])
@pytest.mark.parametrize("name", ["weights.safetensors", "encoder-batch.onnx"])
def test_a_file_of_another_kind(copy, name, content):
    (copy / name).write_bytes(content)
    refused(copy, f"{name} is (no |empty)")


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_weights_are_finite(copy, value):
    weights = load_file(copy / "weights.safetensors")
    weights["primary.conv.bias"][3] = value
    save_file(weights, copy / "weights.safetensors")
    refused(copy, "NaN or infinity in primary.conv.bias")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"architecture": {"classes": 12}, "labels": list("0123456789ab")}, "scores of shape [10]"),
        ({"architecture": {"input_size": [1, 40, 40]}}, "image of shape [1, 36, 36]"),
        ({"preparation": {"digit_size": 0}}, "digit_size is 0"),
        ({"preparation": {"stroke_width": 1e9}}, "stroke_width"),
        ({"preparation": {"method": "line"}}, "cannot take the preparation"),
    ],
)
def test_a_manifest_that_contradicts_its_graphs(copy, changes, words):
    manifest = json.loads((copy / "model.json").read_text())
    manifest |= {key: manifest[key] | value if isinstance(value, dict) else value for key, value in changes.items()}
    (copy / "model.json").write_text(json.dumps(manifest))
    assert_one_line_error(run_cli("predict", SAMPLES / "seven.png", "--model", copy), 1, "is damaged", words)


def test_subfolders_have_checksums(copy):
    (copy / "vectors").mkdir()
    (copy / "vectors" / "image.bin").write_bytes(b"before")
    seal_bundle(copy, read_manifest(copy))
    assert "vectors/image.bin" in open_bundle(copy).manifest.files
    (copy / "vectors" / "image.bin").write_bytes(b"after")
    with pytest.raises(BundleError, match=r"vectors/image\.bin does not match"):
        open_bundle(copy)
