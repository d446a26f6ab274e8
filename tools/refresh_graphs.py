"""`python -m tools.refresh_graphs [MODEL...]`: make CPU graphs again in place, by default of all that ship."""

import shutil
import sys
import tempfile
from pathlib import Path

from capsserve.bundle import MANIFEST_FILE, PRETRAINED, WEIGHTS_FILE, Bundle, read_manifest, shipped_names
from capsserve.export.bundles import export_bundle

# The other networks are there for comparison, and keep their parity with PyTorch.
_WITH_INT8 = ("digits", "numbers", "finder")


def refresh(folder: Path) -> Bundle:
    """Checksums are not read, so the weights may be new. Of the manifest, only `graphs` and `files` change."""
    before = Bundle(folder, read_manifest(folder))
    with tempfile.TemporaryDirectory() as scratch:
        fresh = export_bundle(
            before, Path(scratch, "fresh"), report=print, with_int8=before.manifest.name in _WITH_INT8
        )
        for name in [*(fresh.manifest.files.keys() - {WEIGHTS_FILE}), MANIFEST_FILE]:
            shutil.copyfile(fresh.folder / name, folder / name)
    for name in {graph.file for graph in before.manifest.graphs} - {graph.file for graph in fresh.manifest.graphs}:
        (folder / name).unlink(missing_ok=True)
    return Bundle(folder, fresh.manifest)


if __name__ == "__main__":
    for model in sys.argv[1:] or shipped_names():
        refresh(PRETRAINED / model if model in shipped_names() else Path(model))
