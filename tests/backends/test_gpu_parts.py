"""What can be shown of the ONNX Runtime and PyTorch GPU back ends without a GPU."""

import logging

import numpy as np
import pytest
import torch

from capsserve import backends
from capsserve.backends.devices import Gpu
from capsserve.backends.onnx.cuda import BoundBackend
from capsserve.backends.self_check import first_mismatch, read_reference
from capsserve.backends.torch.rewrites import rewrite_for_gpu
from capsserve.bundle import open_bundle, shipped_names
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
    torch.testing.assert_close(torch.compile(network, fullgraph=True, backend="eager")(images), network(images))
