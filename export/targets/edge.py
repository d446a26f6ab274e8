"""What an edge device needs beside the graph: scripts, a copy of the code that reads, and test vectors."""

import json
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np

import capsserve
from capsserve.backends.onnx.sessions import encoders
from capsserve.backends.self_check import OUTLIER_SHARE, OUTLIER_TOLERANCE, TOLERANCES, read_reference
from capsserve.bundle import Bundle
from capsserve.bundle.manifest import Manifest
from capsserve.evaluation.mnist_sample import NOTICE, digit_sheet
from capsserve.reading.model_facts import PLAIN_FACTS

from ..samples import Pixels, model_inputs

_VECTORS_VERSION = 1
_SCRIPTS = Path(__file__).parents[1] / "assets" / "edge"
_CORE = Path(capsserve.__file__).parent
# Their imports are relative, so the copy has a name of its own and never stands in for an installed capsserve.
_READER_PACKAGES = "edge", "images", "reading"
_READER_FILES = "errors.py", "json_limits.py", "prediction.py", "tensors.py", "cli/answers.py", "cli/terminal.py"


def write_edge_kit(bundle: Bundle, companions: Mapping[str, Bundle]) -> None:
    """Add the device's files to a bundle. `companions` are the networks that it reads with, by their part in that."""
    manifest, folder = bundle.manifest, bundle.folder
    own_role = "symbols" if manifest.reads_symbols else "lines" if manifest.reads_lines else "finder"
    places = {role: Path(os.path.relpath(each.folder, folder)).as_posix() for role, each in companions.items()}
    facts = {name: getattr(manifest, name) for name in PLAIN_FACTS}
    (folder / "reader.json").write_text(json.dumps({"networks": {own_role: ".", **places}, "facts": facts}, indent=2))
    write_vectors(bundle, with_pictures=manifest.reads_symbols)
    scripts = ["README.md", "build_engine.py", *["read.py"] * (own_role != "finder")]
    for name in scripts + ["preprocess.py"] * manifest.reads_symbols:
        shutil.copyfile(_SCRIPTS / name, folder / name)
    _copy_reader(folder / "reader")


def _copy_reader(package: Path) -> None:
    modules = [path.relative_to(_CORE) for name in _READER_PACKAGES for path in (_CORE / name).rglob("*.py")]
    for module in [*modules, *map(Path, _READER_FILES)]:
        (package / module).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(_CORE / module, package / module)
    (package / "__init__.py").touch()


def write_vectors(bundle: Bundle, with_pictures: bool = False) -> None:
    vectors = bundle.folder / "vectors"
    vectors.mkdir()
    shutil.copyfile(NOTICE, vectors / "NOTICE")
    images, expected = read_reference(bundle)
    images.astype("<f4").tofile(vectors / "image.bin")
    index = {
        "format_version": _VECTORS_VERSION,
        "tolerance": TOLERANCES[encoders(bundle)[0].precision],
        "outlier_share": OUTLIER_SHARE,
        "outlier_tolerance": OUTLIER_TOLERANCE,
        "pictures": _write_pictures(vectors, bundle.manifest) if with_pictures else {},
        "scores": expected["scores"].reshape(len(images), -1).tolist(),
        "poses": expected["poses"].reshape(len(images), -1).tolist(),
    }
    (vectors / "vectors.json").write_text(json.dumps(index))


def _write_pictures(folder: Path, manifest: Manifest) -> dict[str, str]:
    """Each picture's name to that of its tensor. Between them they take the main ways of preprocessing."""
    digits = digit_sheet()
    pictures = {
        "mnist.png": digits[0],
        "scan.png": _page(digits[1], ink=(0, 0, 0), paper=(255, 255, 255), shadow=0),
        "photo.jpg": _page(digits[2], ink=(120, 50, 30), paper=(205, 220, 230), shadow=0.45),
        "chalk.png": _page(digits[3], ink=(235, 235, 235), paper=(50, 60, 40), shadow=0.2),
        "blank.png": np.full((240, 320), 255, np.uint8),
    }
    tensors = {name: f"{Path(name).stem}.bin" for name in pictures}
    for name, pixels in pictures.items():
        cv2.imencode(Path(name).suffix, pixels)[1].tofile(folder / name)
        model_inputs(folder / name, manifest).astype("<f4").tofile(folder / tensors[name])
    return tensors


def _page(digit: Pixels, ink: tuple[int, int, int], paper: tuple[int, int, int], shadow: float) -> Pixels:
    """The digit off-centre on a 640x480 page, whose left edge is darker by `shadow`. Colours are blue first."""
    cover = np.zeros((480, 640, 1))
    cover[90:314, 300:524, 0] = cv2.resize(digit, (224, 224), interpolation=cv2.INTER_CUBIC) / 255
    light = np.linspace(1 - shadow, 1, 640)[:, None]
    page: Pixels = ((cover * ink + (1 - cover) * paper) * light).astype(np.uint8)
    return page
