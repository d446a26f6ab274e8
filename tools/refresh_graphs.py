"""`python -m tools.refresh_graphs [MODEL...]`: make CPU graphs again in place, by default of all that ship."""

import shutil
import sys
import tempfile
from pathlib import Path

from capsserve.bundle import MANIFEST_FILE, PRETRAINED, WEIGHTS_FILE, Bundle, read_manifest, seal_bundle, shipped_names
from capsserve.export.bundles import export_bundle
from capsserve.export.settings import ExportSettings

# The other networks are there for comparison, and keep their parity with PyTorch.
_WITH_INT8 = ("digits", "numbers", "finder")
_INT8_FILE = "encoder-int8.onnx"


def refresh(folder: Path) -> Bundle:
    """Checksums are not read, so the weights may be new. Of the manifest, only `graphs` and `files` change."""
    before = Bundle(folder, read_manifest(folder))
    with tempfile.TemporaryDirectory() as scratch:
        fresh = export_bundle(before, Path(scratch, "fp32"), report=print)
        graphs = list(fresh.manifest.graphs)
        if before.manifest.name in _WITH_INT8:
            int8 = export_bundle(before, Path(scratch, "int8"), ExportSettings(precision="int8"), print)
            [encoder] = (graph for graph in int8.manifest.graphs if graph.role == "encoder")
            shutil.copyfile(int8.folder / encoder.file, fresh.folder / _INT8_FILE)
            graphs.append(encoder.model_copy(update={"file": _INT8_FILE}))
        fresh = seal_bundle(fresh.folder, fresh.manifest.model_copy(update={"graphs": tuple(graphs)}))
        for name in [*(fresh.manifest.files.keys() - {WEIGHTS_FILE}), MANIFEST_FILE]:
            shutil.copyfile(fresh.folder / name, folder / name)
    for name in {graph.file for graph in before.manifest.graphs} - {graph.file for graph in graphs}:
        (folder / name).unlink(missing_ok=True)
    return Bundle(folder, fresh.manifest)


if __name__ == "__main__":
    for model in sys.argv[1:] or shipped_names():
        refresh(PRETRAINED / model if model in shipped_names() else Path(model))
