import ast
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import text_format

import capsserve
from capsserve.bundle import open_bundle
from capsserve.export.targets.triton import complete_repository
from capsserve.images.decode import Decoded
from capsserve.images.settings import Limits
from tests.export.support import export, plain_session, random_bundle
from tests.support import EXAM, SAMPLES, assert_one_line_error, encode, require_program, run_cli

# Runs a script as on a device, where these are not installed.
ON_DEVICE = """
import os, runpy, sys
sys.modules.update(dict.fromkeys(["capsserve", "torch", "onnx", "pydantic", "pi_heif", "scipy"]))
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

    def run(fault="", trtexec=program, flags=()):
        command = [sys.executable, "-E", "-S", kit / "build_engine.py", "--trtexec", trtexec, *flags]  # No packages.
        return subprocess.run(command, capture_output=True, text=True, env=os.environ | {"FAULT": fault}, check=False)

    return run


def preprocess(kit, *arguments):
    command = [sys.executable, "-c", ON_DEVICE, kit / "preprocess.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def triton_config(bundle):
    from tritonclient.grpc.model_config_pb2 import ModelConfig

    return text_format.Parse((bundle.folder.parent / "config.pbtxt").read_text(), ModelConfig())


def test_the_reader_is_a_copy_that_python_3_10_can_read(kit):
    ours, copy = (
        {path.relative_to(folder): path.read_bytes() for path in folder.glob("*/**/*.py")}
        for folder in (Path(capsserve.__file__).parent, kit / "reader")
    )
    assert Path("reading/pipeline.py") in copy
    assert copy.items() <= ours.items()
    for path in kit.rglob("*.py"):
        ast.parse(path.read_text(), feature_version=(3, 10))


def test_preprocessing_passes_its_vectors_and_notices_a_wrong_one(kit):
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


READINGS = {
    "digits": [SAMPLES / "seven.png", SAMPLES / "overlap.png", SAMPLES / "number.png", SAMPLES / "form.json"],
    "page": [SAMPLES / "form.png"],
    "number": [SAMPLES / "number.png", "--digits", "number", "--min-confidence", "1"],
    "form": [SAMPLES / "form.png", "--template", SAMPLES / "form.json"],
}


def read(kit, *arguments, python="edge-python"):
    """On Python 3.10, with nothing but NumPy, Pillow, OpenCV and ONNX Runtime."""
    command = [require_program(python), "-E"] if isinstance(python, str) else python
    return subprocess.run(
        [*command, kit / "read.py", *arguments], capture_output=True, text=True, check=False, cwd=kit.parent
    )


def assert_same_answers(found, expected):
    """But for what float16 does to a number or to a box."""
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        for key in expected.keys() - {"message", "boxes", "box"}:
            assert_same_answers(found[key], expected[key])
        for key in ("boxes", "box"):
            np.testing.assert_allclose(found.get(key, 0), expected.get(key, 0), atol=1)
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_same_answers(*pair)
    else:
        assert found == (pytest.approx(expected, abs=0.01) if isinstance(expected, float) else expected)


def assert_as_the_package(result, arguments, model="digits"):
    expected = run_cli("predict", *arguments, "--json", "--precision", "fp32", "--model", model)
    assert result.returncode == expected.returncode, result.stderr
    assert_same_answers(*([json.loads(line) for line in each.stdout.splitlines()] for each in (result, expected)))


@pytest.mark.slow
@pytest.mark.parametrize("arguments", READINGS.values(), ids=READINGS)
def test_a_device_gives_the_packages_answers(kit, arguments):
    assert_as_the_package(read(kit, *arguments, "--json", "--backend", "onnxruntime"), arguments)


@pytest.mark.slow
def test_a_device_aligns_a_page_and_fills_typed_fields(kit, tmp_path):
    (tmp_path / "page.png").write_bytes(encode(Decoded(EXAM / "scans" / "three-pages.pdf", Limits()).view(2000)))
    arguments = [tmp_path / "page.png", "--template", EXAM / "exam.json"]
    assert_as_the_package(read(kit, *arguments, "--json"), arguments)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["numbers", "em-mnist"])
def test_other_kinds_of_model_read_on_a_device_too(exported, model):
    kit = exported(model, "jetson", "fp16").folder
    assert_as_the_package(read(kit, *READINGS["number"], "--json"), READINGS["number"], model)


@pytest.mark.slow
def test_the_reader_runs_the_engines_that_were_built(kit, build, tmp_path):
    jetson = [sys.executable, Path(__file__).with_name("jetson.py")]
    assert_one_line_error(
        read(kit, SAMPLES / "seven.png", "--backend", "tensorrt", python=jetson), 1, "build_engine.py"
    )
    assert build(flags=["--out", tmp_path / "mine.plan"]).returncode == 0
    for graph in kit.rglob("encoder.onnx"):
        graph.unlink()
    result = read(kit, *READINGS["form"], "--json", "--engine", tmp_path / "mine.plan", python=jetson)
    assert_as_the_package(result, READINGS["form"])


def test_the_reader_prints_lines_and_explains_mistakes(kit):
    assert ": 7 (confidence 0.9" in read(kit, SAMPLES / "seven.png").stdout
    assert_one_line_error(read(kit, SAMPLES / "seven.png", "--digits", "3"), 2, "choose from")
    assert_one_line_error(read(kit, SAMPLES / "seven.png", "--template", kit / "reader.json"), 2, "not a known key")
    assert_one_line_error(read(kit, "missing.png"), 3, "missing.png")
    (kit / "numbers" / "encoder.onnx").write_bytes(b"cut short")
    assert_one_line_error(read(kit, SAMPLES / "seven.png"), 1, "checksum")


def test_a_bad_picture_gets_one_line(kit, tmp_path):
    assert_one_line_error(preprocess(kit, kit / "model.json", tmp_path / "out.bin"), 1, "model.json")


def test_the_script_keeps_the_engines_that_pass(kit, build):
    before = set(kit.rglob("*.*"))
    result = build()
    assert result.returncode == 0, result.stderr
    assert {path for path in kit.rglob("*.*") if path.suffix != ".pyc"} - before == {
        kit / folder / "model.plan" for folder in (".", "finder", "numbers")
    }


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


@pytest.mark.slow
@pytest.mark.parametrize("settings", [("cpu", "fp32"), ("cuda", "fp16")], ids="-".join)
def test_a_triton_repository_describes_its_graph(settings, tmp_path):
    bundle = export(random_bundle(tmp_path / "tiny"), tmp_path / "models", *settings, "triton")
    config = triton_config(bundle)
    assert (config.platform, bundle.folder) == ("onnxruntime_onnx", tmp_path / "models" / config.name / "1")
    for name in (config.name, "finder", "numbers"):
        member = open_bundle(tmp_path / "models" / name / "1")
        own, session = triton_config(member), plain_session(member.folder / "model.onnx")
        assert own.name == name
        for described, real in [(own.input, session.get_inputs()), (own.output, session.get_outputs())]:
            assert [(each.name, list(each.dims)) for each in described] == [
                (each.name, each.shape[1:]) for each in real
            ]
    labels = bundle.folder.parent / config.output[0].label_filename
    assert labels.read_text() == "class 0\nclass 1\nclass 2\n"


@pytest.mark.slow
def test_a_triton_repository_for_a_jetson_waits_for_the_scripts_plan(tmp_path):
    bundle = export(random_bundle(tmp_path / "tiny"), tmp_path / "models", "jetson", "fp16", "triton", max_batch=8)
    assert (triton_config(bundle).platform, triton_config(bundle).max_batch_size) == ("tensorrt_plan", 8)
    assert (bundle.folder / "build_engine.py").is_file()
    assert read(bundle.folder, SAMPLES / "number.png", "--digits", "row").returncode == 0


def test_triton_is_given_every_profile_of_a_plan(tmp_path):
    (tmp_path / "tiny").mkdir()
    bundle = random_bundle(tmp_path / "tiny" / "1")
    (bundle.folder / "built.engine").touch()
    graph = open_bundle("digits").manifest.graphs[0].model_copy(update={"target": "tensorrt", "gpu_chunk": 1024})
    complete_repository(type(bundle)(bundle.folder, bundle.manifest.model_copy(update={"graphs": (graph,)})))
    assert list(triton_config(bundle).instance_group[0].profile) == list("01234")
    assert triton_config(bundle).parameters["execution_context_allocation_strategy"].string_value == "ON_PROFILE_CHANGE"


@pytest.mark.slow
def test_the_oldest_packages_read_what_the_newest_do(kit):
    pictures = [
        *(SAMPLES / f"{name}.png" for name in ("seven", "overlap", "number", "page")),
        SAMPLES / "tables/marks.jpg",
    ]
    form = [kit.parent / "page.png", "--template", EXAM / "exam.json"]
    form[0].write_bytes(encode(Decoded(EXAM / "scans" / "three-pages.pdf", Limits()).view(2000)))

    def texts(python, arguments):
        result = read(kit, *arguments, "--json", python=python)
        assert result.returncode == 0, result.stdout + result.stderr
        answers = map(json.loads, result.stdout.splitlines())
        return [[each["text"], *(field["text"] for field in (each.get("fields") or {}).values())] for each in answers]

    for arguments in (pictures, form):
        assert texts("oldest-edge-python", arguments) == texts("edge-python", arguments)


def test_a_package_that_is_too_old_is_named_at_the_start(kit):
    pretend = ON_DEVICE.replace("sys.argv.pop(0)", "sys.argv.pop(0); import PIL.Image; PIL.__version__ = '8.4.0'")
    assert_one_line_error(read(kit, SAMPLES / "seven.png", python=[sys.executable, "-c", pretend]), 1, "pillow>=9.0")
