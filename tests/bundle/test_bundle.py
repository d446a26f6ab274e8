import json
import shutil

import pytest

import capsserve
from capsserve.atomic import staged_folder
from capsserve.bundle import PRETRAINED, open_bundle, shipped_names
from capsserve.errors import BundleError, CapsserveError, UnknownModelError


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(PRETRAINED / "digits", tmp_path / "my model")


def edit_manifest(folder, **changes):
    path = folder / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("name", shipped_names())
def test_shipped_bundles_are_whole_and_say_how_they_were_made(name):
    manifest = open_bundle(name).manifest
    assert manifest.name == name
    assert manifest.training
    assert manifest.accuracy
    assert manifest.calibration.fitted_on or not manifest.reads_symbols  # Only those have thresholds.


def test_a_bundle_loads_by_path(copy):
    assert capsserve.load(copy).name == capsserve.load(str(copy / "model.json")).name == "digits"


@pytest.mark.parametrize("name", ["digit", "", "x" * 5000, "a\0b"])
def test_unknown_model_lists_the_known_ones(name):
    with pytest.raises(UnknownModelError, match=r"capsnet-mnist, capsnet-multimnist, digits"):
        capsserve.load(name)


def test_changed_weights_are_refused(copy):
    weights = copy / "weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1] + b"\x55")
    with pytest.raises(BundleError, match=r"my model is damaged: weights\.safetensors does not match"):
        capsserve.load(copy)


@pytest.mark.parametrize(
    ("name", "message"), [("weights.safetensors", "is missing"), ("model.json", "not a model bundle")]
)
def test_missing_file_is_named(copy, name, message):
    (copy / name).unlink()
    with pytest.raises(BundleError, match=message) as caught:
        capsserve.load(copy)
    assert name in str(caught.value)


@pytest.mark.parametrize("text", ["", "{", "[]", '{"format_version": "1"}'])
def test_unreadable_manifest_is_refused(copy, text):
    (copy / "model.json").write_text(text)
    with pytest.raises(BundleError, match=r"damaged: model\.json"):
        capsserve.load(copy)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 99, "later": 1}, "format version 99.*upgrade"),
        ({"labels": ["a"]}, "1 labels for 10 classes"),
        ({"files": {}}, "no checksum for weights"),
        ({"files": {"../other": "0"}}, "not a plain file name"),
    ],
)
def test_manifest_faults_are_named(copy, changes, message):
    edit_manifest(copy, **changes)
    with pytest.raises(BundleError, match=message):
        capsserve.load(copy)


def test_failed_write_leaves_nothing(tmp_path):
    def write_and_fail():
        with staged_folder(tmp_path / "new" / "bundle") as draft:
            (draft / "half").write_text("x")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_and_fail()
    assert list(tmp_path.iterdir()) == []


def test_existing_folder_is_not_overwritten(copy):
    with pytest.raises(CapsserveError, match="already exists"), staged_folder(copy):
        pass
    assert open_bundle(copy).manifest.name == "digits"
