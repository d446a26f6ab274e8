"""Exports that several tests share, and small networks with random weights."""

import functools
from unittest import mock

import numpy as np
import onnxruntime
import pytest
import torch

from capsserve.backends.devices import list_gpus
from capsserve.bundle import WEIGHTS_FILE, open_bundle, seal_bundle
from capsserve.bundle.manifest import Manifest
from capsserve.errors import BackendError
from capsserve.export.bundles import export_bundle
from capsserve.export.passes.editing import serialise
from capsserve.export.settings import ExportSettings
from capsserve.export.tracing import Reference
from capsserve.nn.networks import build_network
from capsserve.nn.weights import save_weights

TINY = {
    "input_size": [3, 20, 26],
    "classes": 3,
    "stem": [{"channels": 24, "kernel": 3, "padding": 1, "batch_norm": True}],
    "primary": {"types": 4, "dimensions": 6, "kernel": 9, "stride": 2},
    "pose_dimensions": 5,
    "routing": {"iterations": 2},
}

_traces = {}
_exports = {}


def has_gpu():
    try:
        return bool(list_gpus())
    except BackendError:
        return False


without_gpu = pytest.mark.skipif(has_gpu(), reason="this machine has a GPU")


def random_bundle(folder, architecture=TINY, change=lambda network: None):
    labels = tuple(f"class {index}" for index in range(architecture["classes"]))
    manifest = Manifest(name="tiny model", architecture=architecture, parameters=1, labels=labels, digit_counts=(1,))
    torch.manual_seed(0)
    network = build_network(manifest.architecture)
    with torch.no_grad():
        network(torch.rand(4, *manifest.input_size))  # Gives batch normalisation something to fold.
        change(network)
    folder.mkdir()
    save_weights(network, folder / WEIGHTS_FILE)
    return seal_bundle(folder, manifest)


def export(source, out, *settings, report=lambda line: None, **options):
    """`export_bundle`, with each network traced once for the whole run: tracing takes most of the time.

    Unless a test says otherwise, only an edge bundle gets the networks that it reads with.
    """
    options.setdefault("alone", "jetson" not in settings)
    trace = Reference._trace

    def remembered(reference, module, inputs, outputs, *rest):
        key = reference._bundle.weights_sha256, *outputs
        if key not in _traces:
            _traces[key] = trace(reference, module, inputs, outputs, *rest)
        return _traces[key]

    with mock.patch.object(Reference, "_trace", remembered):
        return export_bundle(source, out, ExportSettings(*settings, **options), report)


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """Exports a shipped model, each way once."""

    def once(model, *settings):
        if (model, settings) not in _exports:
            _exports[model, settings] = export(open_bundle(model), tmp_path_factory.mktemp("export"), *settings)
        return _exports[model, settings]

    return once


@pytest.fixture(autouse=True)
def cache_folder(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder))
    return folder


def plain_session(model):
    """As a user without capsserve would open a file, or a graph in memory."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    content = serialise(model) if hasattr(model, "graph") else model
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


def assert_close(found, expected, tolerance=1e-4):
    for name in ("scores", "poses"):
        assert found[name].dtype == np.float32
        np.testing.assert_allclose(found[name], expected[name], rtol=tolerance, atol=tolerance)


@functools.cache
def torch_reference(model):
    return Reference(open_bundle(model))
