"""The import rule of docs/architecture.md."""

import ast
import importlib.util
import sys

import pytest

from tests.support import ROOT

PACKAGES = ("training", "export", "service")
MAY_IMPORT_TORCH = ("capsserve/nn/", "capsserve/backends/torch", "training/", "export/tracing.py")
MAY_IMPORT_TORCH += ("export/bench/stock.py", "export/bench/candidates.py")  # What `bench` compares with.


def imports_of(path):
    """Every module that a file imports, at its top or in a function, by its full name."""
    parts = path.relative_to(ROOT).parent.parts
    package = ".".join(parts if parts[0] == "capsserve" else ("capsserve", *parts))
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def importers(folder, module):
    files = sorted((ROOT / folder).rglob("*.py"))
    assert files
    found = (path for path in files if any(f"{name}.".startswith(f"{module}.") for name in imports_of(path)))
    return [path.relative_to(ROOT).as_posix() for path in found]


@pytest.mark.parametrize("package", PACKAGES)
def test_nothing_else_imports_a_package_around_the_core(package):
    others = [folder for folder in ("capsserve", *PACKAGES) if folder != package]
    assert [path for folder in others for path in importers(folder, f"capsserve.{package}")] == []
    assert importers(package, "capsserve.errors")


@pytest.mark.parametrize("module", ["torch", "capsserve.nn"])
def test_torch_stays_where_it_belongs(module):
    found = [path for folder in ("capsserve", *PACKAGES) for path in importers(folder, module)]
    assert found
    assert [path for path in found if not path.startswith(MAY_IMPORT_TORCH)] == []


def test_reading_needs_only_what_an_edge_device_has():
    names = {name.split(".")[0] for path in (ROOT / "capsserve/reading").rglob("*.py") for name in imports_of(path)}
    assert names - sys.stdlib_module_names == {"capsserve", "cv2", "numpy"}
    assert importers("capsserve/reading", "capsserve.bundle") == []


def test_images_stand_alone():
    names = {name for path in (ROOT / "capsserve/images").rglob("*.py") for name in imports_of(path)}
    assert [name for name in names if name.startswith("capsserve") and not name.startswith("capsserve.images")] == []
