import shutil

import numpy as np
import pytest

import capsserve
from capsserve.bundle import open_bundle, seal_bundle
from capsserve.bundle.manifest import Measurement
from capsserve.errors import ExportError
from capsserve.export.passes import routing
from capsserve.export.targets import graphs as targets
from capsserve.nn.routing import algorithms
from tests.export.support import TINY, assert_close, export, random_bundle, without_gpu
from tests.support import assert_one_line_error, run_cli
from tools.refresh_graphs import refresh

CNN = {
    "kind": "cnn",
    "input_size": [1, 28, 28],
    "classes": 4,
    "stem": [{"channels": 16, "kernel": 5, "pool": 2}, {"channels": 16, "kernel": 3}],
    "dense": [8],
}


@pytest.fixture
def tiny(tmp_path):
    return random_bundle(tmp_path / "tiny")


def wrong(form):
    return lambda edit, layer, **options: edit("Mul", form(edit, layer, **options), 1.01)


@pytest.mark.parametrize("architecture", [TINY, pytest.param(CNN, marks=pytest.mark.slow)], ids=["capsules", "cnn"])
@pytest.mark.parametrize(
    ("target", "precision", "tolerance"),
    [("cpu", "fp32", 1e-4), ("cuda", "fp32", 1e-4), ("cuda", "fp16", 0.01), ("cpu", "int8", 0.1)],
)
def test_an_export_of_another_shape_loads_and_matches(architecture, target, precision, tolerance, tmp_path):
    source = random_bundle(tmp_path / "source", architecture)
    bundle = export(source, tmp_path / "out", target, precision)
    images = np.random.default_rng(0).random((21, *source.manifest.input_size), np.float32) ** 4
    found = capsserve.load(bundle.folder, device="cpu").infer(images)
    assert_close(found, capsserve.load(source.folder, "torch", "cpu").infer(images), tolerance)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", sorted(set(algorithms()) - {"dynamic"}))
def test_vector_capsules_export_with_any_router(algorithm, tmp_path):
    source = random_bundle(tmp_path / "source", TINY | {"pose_dimensions": 4, "routing": {"algorithm": algorithm}})
    bundle = export(source, tmp_path / "out")
    images = np.random.default_rng(0).random((5, *source.manifest.input_size), np.float32)
    found = capsserve.load(bundle.folder, device="cpu").infer(images)
    assert_close(found, capsserve.load(source.folder, "torch", "cpu").infer(images))


def test_a_wrong_graph_is_refused_and_leaves_nothing(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(targets, "with_votes", wrong(routing.with_votes))
    with pytest.raises(ExportError, match=r"encoder\.onnx is refused: .* differ from PyTorch"):
        export(tiny, tmp_path / "new" / "out")
    assert list(tmp_path.iterdir()) == [tiny.folder]


def test_a_graph_that_is_wrong_only_for_one_image_at_a_time_is_refused(tiny, tmp_path, monkeypatch):
    def zero_when_alone(edit, layer):
        others = edit("Sub", edit("Cast", edit("Shape", layer.grid, end=1), to=1), 1.0)
        return edit("Mul", routing.with_votes(edit, layer), edit("Min", others, 1.0))

    monkeypatch.setattr(targets, "with_votes", zero_when_alone)
    with pytest.raises(ExportError, match="at batch 1,"):
        export(tiny, tmp_path / "out")


def test_a_rewrite_that_is_not_exact_enough_is_left_out(tiny, tmp_path, monkeypatch):
    assert "encoder-batch.onnx" in export(tiny, tmp_path / "exact").manifest.files
    monkeypatch.setattr(targets, "without_votes", wrong(routing.without_votes))
    lines = []
    bundle = export(tiny, tmp_path / "out", report=lines.append)
    assert [graph.file for graph in bundle.manifest.graphs] == ["encoder.onnx"]
    assert "left out" in lines[-1]


def test_diverged_weights_are_named(tmp_path):
    source = random_bundle(tmp_path / "source", change=lambda network: network.classes.transforms.fill_(np.nan))
    with pytest.raises(ExportError, match="NaN or infinity in PyTorch"):
        export(source, tmp_path / "out")


@pytest.mark.slow
def test_refresh_follows_new_weights_and_keeps_the_manifest(tiny, tmp_path):
    measured = tiny.manifest.model_copy(update={"accuracy": (Measurement(dataset="ours", images=5, error=0.2),)})
    bundle = export(seal_bundle(tiny.folder, measured), tmp_path / "out")
    other = random_bundle(tmp_path / "other", change=lambda network: network.classes.transforms.neg_())
    shutil.copyfile(other.weights_path, bundle.weights_path)
    refresh(bundle.folder)
    after = open_bundle(bundle.folder).manifest
    assert after.model_dump(exclude={"files"}) == bundle.manifest.model_dump(exclude={"files"})
    assert after.files["reference.safetensors"] != bundle.manifest.files["reference.safetensors"]


@pytest.mark.slow
def test_the_command_writes_a_bundle_and_says_what_it_measured(tiny, tmp_path):
    result = run_cli("export", tiny.folder, "--out", tmp_path / "out", "--target", "cuda", "--max-batch", 48)
    assert (result.returncode, result.stdout) == (0, f"{tmp_path / 'out'}\n"), result.stderr
    assert "encoder.onnx (fp16) is within" in result.stderr
    (graph,) = open_bundle(tmp_path / "out").manifest.graphs
    assert (graph.target, graph.precision, graph.gpu_chunk) == ("cuda", "fp16", 48)


@pytest.mark.parametrize(
    ("options", "word"),
    [
        (["--target", "tpu"], "jetson"),
        (["--calibration", "."], "int8"),
        (["--max-batch", "8"], "GPU targets"),
        (["--target", "cuda", "--workspace", "8"], "build an engine"),
        (["--target", "rtx", "--layout", "triton"], "Triton cannot"),
    ],
)
def test_options_that_do_not_fit_are_usage_errors(options, word, tmp_path):
    assert_one_line_error(run_cli("export", "digits", "--out", tmp_path / "out", *options), 2, word)
    assert not any(tmp_path.iterdir())


def test_a_folder_in_use_is_not_touched(tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    assert_one_line_error(run_cli("export", "digits", "--out", tmp_path), 1, "already exists")
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]


@without_gpu
def test_a_tensorrt_engine_needs_the_package_and_a_gpu(tiny, tmp_path):
    with pytest.raises(capsserve.CapsserveError, match=r"capsserve\[tensorrt\]|is built on the GPU"):
        export(tiny, tmp_path / "out", "tensorrt", "fp16")
    assert not (tmp_path / "out").exists()
