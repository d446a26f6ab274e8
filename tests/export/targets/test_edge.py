import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import text_format

import capsserve
from tests.export.support import export, plain_session, random_bundle
from tests.support import SAMPLES, assert_one_line_error

# Runs a script as on a device, where these are not installed.
ON_DEVICE = """
import os, runpy, sys
sys.modules.update(dict.fromkeys(["capsserve", "torch", "onnx", "onnxruntime", "pydantic", "pi_heif", "scipy"]))
sys.argv.pop(0)
sys.path.insert(0, os.path.dirname(sys.argv[0]))
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.fixture
def kit(exported, tmp_path):
    return shutil.copytree(exported("digits", "jetson", "fp16").folder, tmp_path / "a kit, at 12:00")


@pytest.fixture
def build(kit, tmp_path):
    program = tmp_path / "trtexec"
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{Path(__file__).with_name("trtexec.py")}" "$@"\n')
    program.chmod(0o755)

    def run(fault="", trtexec=program):
        command = [sys.executable, "-I", "-S", kit / "build_engine.py", "--trtexec", trtexec]  # No packages at all.
        return subprocess.run(command, capture_output=True, text=True, env=os.environ | {"FAULT": fault}, check=False)

    return run


def preprocess(kit, *arguments):
    command = [sys.executable, "-c", ON_DEVICE, kit / "preprocess.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def triton_config(bundle):
    from tritonclient.grpc.model_config_pb2 import ModelConfig

    return text_format.Parse((bundle.folder.parent / "config.pbtxt").read_text(), ModelConfig())


def test_the_normaliser_is_a_copy_that_python_3_10_can_read(kit):
    ours, copy = (
        {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.py")}
        for folder in (Path(capsserve.__file__).with_name("images"), kit / "normaliser")
    )
    assert copy == ours
    for path in kit.rglob("*.py"):
        ast.parse(path.read_text(), feature_version=(3, 10))


def test_the_normaliser_passes_its_vectors_and_notices_a_wrong_one(kit):
    result = preprocess(kit, "--check")
    assert result.returncode == 0, result.stderr
    shutil.copyfile(kit / "vectors" / "scan.bin", kit / "vectors" / "photo.bin")
    assert_one_line_error(preprocess(kit, "--check"), 1, "photo.jpg differs")


def test_pictures_are_read_without_capsserve(kit, tmp_path):
    assert preprocess(kit, SAMPLES / "seven.png", tmp_path / "seven.bin").returncode == 0
    tensors = [
        tmp_path / "seven.bin",
        *(kit / "vectors" / f"{name}.bin" for name in ["mnist", "scan", "photo", "chalk"]),
    ]
    images = np.stack([np.fromfile(path, "<f4").reshape(1, 36, 36) for path in tensors])
    scores = plain_session((kit / "encoder.onnx").read_bytes()).run(["scores"], {"image": images})[0]
    assert scores.argmax(axis=1).tolist() == [7, 5, 0, 4, 1]


def test_a_bad_picture_gets_one_line(kit, tmp_path):
    assert_one_line_error(preprocess(kit, kit / "model.json", tmp_path / "out.bin"), 1, "model.json")


def test_the_script_keeps_an_engine_that_passes(kit, build):
    before = set(kit.iterdir())
    result = build()
    assert result.returncode == 0, result.stderr
    assert set(kit.iterdir()) - before == {kit / "model.plan"}


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "words"), [("rows", "engine is wrong"), ("nan", "NaN"), ("build", "trtexec failed")])
def test_the_script_keeps_nothing_of_an_engine_that_fails(kit, build, fault, words):
    before = set(kit.iterdir())
    assert_one_line_error(build(fault), 1, words)
    assert set(kit.iterdir()) == before


def test_the_script_names_a_missing_trtexec_and_a_damaged_graph(kit, build):
    assert_one_line_error(build(trtexec=kit / "absent"), 1, "--trtexec")
    (kit / "encoder.onnx").write_bytes(b"cut short")
    assert_one_line_error(build(), 1, "checksum")


@pytest.mark.parametrize("settings", [("cpu", "fp32"), ("cuda", "fp16")], ids="-".join)
def test_a_triton_repository_describes_its_graph(settings, tmp_path):
    bundle = export(random_bundle(tmp_path / "tiny"), tmp_path / "models", *settings, "triton")
    config = triton_config(bundle)
    assert (config.platform, bundle.folder) == ("onnxruntime_onnx", tmp_path / "models" / config.name / "1")
    session = plain_session(bundle.folder / "model.onnx")
    for described, real in [(config.input, session.get_inputs()), (config.output, session.get_outputs())]:
        assert [(each.name, list(each.dims)) for each in described] == [(each.name, each.shape[1:]) for each in real]
    labels = bundle.folder.parent / config.output[0].label_filename
    assert labels.read_text() == "class 0\nclass 1\nclass 2\n"


def test_a_triton_repository_for_a_jetson_waits_for_the_scripts_plan(tmp_path):
    bundle = export(random_bundle(tmp_path / "tiny"), tmp_path / "models", "jetson", "fp16", "triton", max_batch=8)
    assert (triton_config(bundle).platform, triton_config(bundle).max_batch_size) == ("tensorrt_plan", 8)
    assert (bundle.folder / "build_engine.py").is_file()
