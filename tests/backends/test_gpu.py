"""Parity on a real GPU: `pytest -m gpu`."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from capsserve.backends import open_backend
from capsserve.backends.self_check import first_mismatch
from capsserve.backends.tensorrt.builder import RTX, TENSORRT, is_installed
from capsserve.bundle import open_bundle, shipped_names
from capsserve.export.samples import check_sample, to_floats
from tests.export.support import has_gpu, torch_reference

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not has_gpu(), reason="there is no NVIDIA GPU")]

WAYS = [
    ("onnxruntime", "cpu", "fp32"),
    ("onnxruntime", "cuda", "fp16"),
    ("torch", "cpu", "fp32"),
    ("torch", "cuda", "fp16"),
    ("tensorrt", "cpu", "fp32"),
    *[("tensorrt", target, precision) for target in ("tensorrt", "rtx") for precision in ("fp32", "fp16", "int8")],
]


@pytest.mark.parametrize(("backend", "target", "precision"), WAYS)
@pytest.mark.parametrize("model", shipped_names())
def test_a_gpu_back_end_matches_pytorch_for_callers_side_by_side(model, backend, target, precision, exported):
    if backend == "tensorrt" and not is_installed(RTX if target == "rtx" else TENSORRT):
        pytest.skip("that TensorRT is not installed")
    if backend == "torch" and not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    bundle = open_bundle(model) if target == "cpu" else exported(model, target, precision)
    opened = open_backend(bundle, backend, "cuda", None)
    assert (opened.name, opened.device) == (backend, "cuda:0")
    images = to_floats(check_sample(bundle.manifest, 64)[0])
    expected = torch_reference(model).infer(images)
    sizes = [1, 3, 16, 17, 100, bundle.manifest.graphs[0].gpu_chunk + 5]
    with ThreadPoolExecutor(3) as callers:
        problems = callers.map(lambda size: first_mismatch(opened.infer, images, expected, precision, [size]), sizes)
    assert not list(filter(None, problems))
