import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from capsserve.backends import open_backend
from capsserve.backends.self_check import read_reference
from capsserve.bundle import PRETRAINED, open_bundle, read_manifest, seal_bundle, shipped_names
from capsserve.errors import BackendError, BundleError, UsageError
from tests.export.support import assert_close, torch_reference, without_gpu


def assert_answers(backend, bundle, size):
    images, expected = read_reference(bundle)
    rows = np.random.default_rng(size).integers(len(images), size=size)
    assert_close(backend.infer(images[rows]), {name: values[rows] for name, values in expected.items()})


@pytest.mark.parametrize("threads", [1, 2, 6])
def test_no_batch_size_or_batch_mate_changes_a_result(threads):
    bundle = open_bundle("digits")
    backend = open_backend(bundle, "onnxruntime", "cpu", threads, "fp32")
    for size in (1, 2, 9, 10, 17, 33, 67):
        assert_answers(backend, bundle, size)


@pytest.mark.slow
@pytest.mark.parametrize("model", shipped_names())
def test_callers_can_share_a_back_end(model):
    bundle = open_bundle(model)
    backend = open_backend(bundle, "auto", "cpu", 2, "fp32")
    with ThreadPoolExecutor(4) as callers:
        list(callers.map(lambda size: assert_answers(backend, bundle, size), [40, 1, 21, 3, 1, 16]))


@pytest.mark.parametrize(
    "model", [name for name in shipped_names() if read_manifest(PRETRAINED / name).architecture.draws]
)
def test_draws_agree_between_back_ends(model):
    bundle = open_bundle(model)
    images = read_reference(bundle)[0][:5]
    found = open_backend(bundle, "onnxruntime", "cpu", 1).draws(images)
    assert found.shape == (5, bundle.manifest.architecture.draws, bundle.manifest.architecture.classes)
    np.testing.assert_allclose(found, torch_reference(model).draws(images), atol=1e-4)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_used_model_works_in_a_forked_process():
    script = """
import os, sys, numpy, capsserve
model, batch = capsserve.load(device="cpu", threads=2), numpy.zeros((4, 1, 28, 28))
model.infer(batch)
if not os.fork():
    os._exit(len(model.infer(batch)["scores"]))
print(os.waitstatus_to_exitcode(os.wait()[1]), "torch" in sys.modules, "onnx" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=300) == "4 False False\n"


@without_gpu
def test_auto_takes_onnx_runtime_on_the_cpu():
    backend = open_backend(open_bundle("digits"), "auto", "auto", None)
    assert (backend.name, backend.device) == ("onnxruntime", "cpu")


@without_gpu
@pytest.mark.parametrize(
    ("backend", "device"), [("auto", "cuda"), ("onnxruntime", "cuda:1"), ("torch", "cuda"), ("tensorrt", "auto")]
)
def test_a_gpu_that_is_not_there_is_an_error(backend, device):
    with pytest.raises(BackendError, match=r"cannot run digits on a GPU: .*NVIDIA driver"):
        open_backend(open_bundle("digits"), backend, device, None)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("jax", "cpu", 1), "choose from"),
        (("auto", "gpu", 1), "cuda:N"),
        (("auto", "cuda:-1", 1), "cuda:N"),
        (("auto", "cpu", 0), "whole number"),
        (("tensorrt", "cpu", 1), "only on a GPU"),
    ],
)
def test_wrong_arguments_name_the_right_ones(arguments, words):
    with pytest.raises(UsageError, match=words):
        open_backend(open_bundle("digits"), *arguments)


def test_a_graph_that_is_no_onnx_is_named(tmp_path):
    folder = shutil.copytree(PRETRAINED / "digits", tmp_path / "digits")
    (folder / "encoder.onnx").write_text("not a graph")
    with pytest.raises(BundleError, match=r"cannot open .*encoder\.onnx"):
        open_backend(seal_bundle(folder, read_manifest(folder)), "auto", "cpu", 1, "fp32")
