"""What can be shown of the ONNX Runtime and PyTorch GPU back ends without a GPU."""

import logging

import numpy as np
import pytest
import torch

from capsserve import backends
from capsserve.backends import diagnosis
from capsserve.backends.devices import Gpu
from capsserve.backends.onnx.cuda import BoundBackend, cuda_settings
from capsserve.backends.self_check import first_mismatch, read_reference
from capsserve.backends.torch.cuda import compile_alone
from capsserve.backends.torch.rewrites import rewrite_for_gpu
from capsserve.bundle import open_bundle, shipped_names
from capsserve.bundle.graphs import Graph
from capsserve.errors import BackendError
from tests.export.support import assert_close, plain_session, torch_reference, without_gpu


@pytest.fixture
def unusable_gpu(monkeypatch):
    """The driver reports a GPU, and no library can reach it."""
    monkeypatch.setattr(backends, "find_gpu", lambda device: Gpu(0, "Test GPU", "8.9"))


def test_bound_buffers_pad_split_and_hand_out_copies():
    bundle = open_bundle("digits")
    images, expected = read_reference(bundle)
    backend = BoundBackend(bundle, plain_session(bundle.folder / "encoder.onnx"), "cpu", [1, 4, 7])
    first, whole = backend.infer(images[:3]), backend.infer(images)
    backend.infer(images[3:6])
    assert_close(whole, expected)
    assert_close(first, {name: values[:3] for name, values in expected.items()})


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_a_cuda_session_suits_its_graph(precision):
    graph = Graph(file="encoder.onnx", role="encoder", target="cuda", precision=precision)
    options, provider = cuda_settings(Gpu(1, "Test GPU", "8.9"), graph)
    assert (provider["device_id"], provider.get("use_tf32")) == ("1", "0" if precision == "fp32" else None)
    for entry in ("session.disable_cpu_ep_fallback", "session.disable_quant_qdq"):
        assert options.get_session_config_entry(entry) == "1"


def test_a_missing_cudnn_names_the_extra(unusable_gpu, monkeypatch):
    def run(binding):
        raise RuntimeError("NOT_IMPLEMENTED: cuDNN is unavailable or disabled for CUDA Execution Provider")

    session = plain_session(open_bundle("digits").folder / "encoder.onnx")
    session.run_with_iobinding = run
    monkeypatch.setattr("capsserve.backends.onnx.cuda.cuda_session", lambda *_: session)
    monkeypatch.setattr(Gpu, "device", "cpu")
    with pytest.raises(BackendError, match=r"cuDNN.*capsserve\[cuda\]"):
        backends.open_backend(open_bundle("digits"), "onnxruntime", "cuda", None)


def test_any_number_of_networks_compile_in_one_process():
    class Scaler(torch.nn.Linear):
        def forward(self, image):
            return super().forward(image), image

    for width in range(2, 14):
        network, image = Scaler(width, width), torch.ones(2, width)
        torch.testing.assert_close(compile_alone(network, "eager")(image), network(image))


def test_a_session_with_wrong_answers_never_serves():
    other = plain_session(open_bundle("capsnet-multimnist").folder / "encoder.onnx")
    with pytest.raises(BackendError, match="failed its self-check"):
        BoundBackend(open_bundle("digits"), other, "cpu", [1])


@without_gpu
@pytest.mark.parametrize(("backend", "words"), [("onnxruntime", "CUDA provider"), ("torch", "cannot use CUDA")])
def test_a_library_that_cannot_reach_the_gpu_does_not_fall_back(unusable_gpu, backend, words, capfd):
    with pytest.raises(BackendError, match=words):
        backends.open_backend(open_bundle("digits"), backend, "cuda", None)
    assert capfd.readouterr().out == ""


@without_gpu
def test_auto_says_why_it_left_a_gpu_idle(unusable_gpu, caplog):
    assert backends.open_backend(open_bundle("digits"), "auto", "auto", None).device == "cpu"
    (record,) = caplog.records
    assert record.levelno == logging.WARNING
    assert all(f"{name}: " in record.message for name in backends.BACKENDS)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize(
    "model", [name if name == "digits" else pytest.param(name, marks=pytest.mark.slow) for name in shipped_names()]
)
def test_the_torch_rewrites_match_the_reference(model, precision):
    network = rewrite_for_gpu(torch_reference(model).network, half=precision == "fp16")
    images, expected = read_reference(open_bundle(model))
    rows = np.s_[1:4]  # A CPU without float16 arithmetic is very slow at it.

    def infer(batch):
        scores, poses = network(torch.from_numpy(batch))
        assert scores.dtype == poses.dtype == torch.float32
        return {"scores": scores.numpy(), "poses": poses.numpy()}

    few = {name: values[rows] for name, values in expected.items()}
    assert first_mismatch(infer, images[rows], few, precision, [3]) is None


@pytest.mark.slow
@pytest.mark.parametrize("model", shipped_names())
def test_the_rewritten_network_compiles_as_one_graph(model):
    torch.compiler.reset()
    network = rewrite_for_gpu(torch_reference(model).network, half=False)
    images = torch.from_numpy(read_reference(open_bundle(model))[0][:2])
    torch.testing.assert_close(compile_alone(network, "eager")(images), network(images))


@without_gpu
@pytest.mark.parametrize(
    ("gpu", "remedy"),
    [(Gpu(0, "L4", "8.9", 12040), "12.4, not 13: install driver 580"), (Gpu(0, "V100", "7.0"), "CUDA 12")],
)
def test_doctor_names_the_remedy_for_an_old_driver_or_gpu(gpu, remedy, monkeypatch):
    monkeypatch.setattr(diagnosis, "list_gpus", lambda: [gpu])
    monkeypatch.setattr(backends, "find_gpu", lambda device: gpu)
    findings = {each.subject: each for each in diagnosis.diagnose("em-mnist")}
    for subject in ("cuda:0", "onnxruntime on cuda"):
        assert (findings[subject].status, remedy in findings[subject].detail) == ("unavailable", True)
