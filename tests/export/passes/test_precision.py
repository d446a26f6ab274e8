import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from PIL import Image

import capsserve
from capsserve.backends.onnx.sessions import run_encoder
from capsserve.bundle import open_bundle
from capsserve.errors import ExportError, UsageError
from capsserve.export.passes.half import emulate_half
from capsserve.export.samples import calibration_sample
from tests.export.support import export, plain_session, random_bundle
from tests.support import SAMPLES


def encoder(bundle):
    return onnx.load(bundle.folder / "encoder.onnx")


def result_types(model):
    """The element types that each kind of operator puts out."""
    graph = onnx.shape_inference.infer_shapes(model).graph
    types = {value.name: value.type.tensor_type.elem_type for value in (*graph.value_info, *graph.output)}
    found = {}
    for node in graph.node:
        found.setdefault(node.op_type, set()).add(types[node.output[0]])
    return found


def test_fp16_keeps_squash_and_softmax_in_float32(exported):
    model = encoder(exported("digits", "jetson", "fp16"))
    types = result_types(model)
    assert types["Conv"] == {TensorProto.FLOAT16}
    for operator in ("ReduceSum", "Sqrt", "Div", "ReduceMax", "Exp", "Reciprocal"):
        assert types[operator] == {TensorProto.FLOAT}
    assert {value.type.tensor_type.elem_type for value in (*model.graph.input, *model.graph.output)} == {
        TensorProto.FLOAT
    }
    assert not any(tensor.external_data for tensor in model.graph.initializer)


def test_fp16_survives_capsules_whose_squares_overflow_it(tmp_path):
    source = random_bundle(tmp_path / "source", change=lambda network: network.primary.conv.weight.mul_(2000))
    session = plain_session(emulate_half(encoder(export(source, tmp_path / "out", "cuda", "fp16"))))
    assert np.isfinite(run_encoder(session, np.ones((1, 3, 20, 26), np.float32))["poses"]).all()


def test_fp16_is_refused_where_features_overflow_it(tmp_path):
    def enlarge(network):
        network.stem[0].norm.weight.mul_(6e4)
        network.stem[0].norm.bias.fill_(6e4)

    with pytest.raises(ExportError, match="NaN or infinity; use fp32"):
        export(random_bundle(tmp_path / "source", change=enlarge), tmp_path / "out", "cuda", "fp16")


def test_int8_for_tensorrt_is_signed_and_symmetric(exported):
    graph = encoder(exported("digits", "jetson", "int8")).graph
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    zero_points = [stored[node.input[2]] for node in graph.node if node.op_type.endswith("uantizeLinear")]
    assert len(zero_points) == 15  # Five wide convolutions: a pair for the input, and one for the weights.
    assert all(point.dtype == np.int8 and not point.any() for point in zero_points)


@pytest.mark.parametrize("settings", [("jetson", "fp16"), ("jetson", "int8"), ("cpu", "int8")], ids="-".join)
def test_reduced_precision_reads_the_samples_and_stays_finite(settings, exported):
    model = capsserve.load(exported("digits", *settings).folder, device="cpu")
    assert model.predict(SAMPLES / "seven.png").digits == [7]
    extremes = np.stack([np.zeros(model.input_size), np.ones(model.input_size)])
    assert np.isfinite(model.infer(extremes)["poses"]).all()


def test_int8_calibrates_on_the_users_pictures(mnist, tmp_path):
    pictures = tmp_path / "pictures"
    (pictures / "inner").mkdir(parents=True)
    (pictures / "notes.txt").write_text("not a picture")
    for index, digit in enumerate(mnist[0][:40]):
        Image.fromarray(digit).save(pictures / "inner" / f"{index}.png")
    source = open_bundle("digits")
    assert calibration_sample(source.manifest, pictures).shape == (40, 1, 36, 36)
    own = export(source, tmp_path / "own", "cpu", "int8", calibration=pictures)
    assert encoder(own) != encoder(export(source, tmp_path / "default", "cpu", "int8"))


def test_int8_from_a_poor_calibration_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "capsserve.export.bundles.calibration_sample", lambda manifest, _: calibration_sample(manifest, None) / 50
    )
    with pytest.raises(ExportError, match="--calibration"):
        export(open_bundle("digits"), tmp_path / "out", "cpu", "int8")


def test_a_calibration_folder_must_hold_pictures(tmp_path):
    manifest = open_bundle("digits").manifest
    with pytest.raises(UsageError, match="is not a folder"):
        calibration_sample(manifest, tmp_path / "missing")
    Image.new("L", (64, 64), 255).save(tmp_path / "blank.png")
    with pytest.raises(UsageError, match="holds no picture"):
        calibration_sample(manifest, tmp_path)
