"""`python -m capsserve.export.refresh [MODEL...]`: make CPU graphs again in place, by default of all that ship."""

import shutil
import sys
import tempfile
from pathlib import Path

from capsserve.bundle import PRETRAINED, WEIGHTS_FILE, Bundle, read_manifest, seal_bundle, shipped_names

from .bundles import export_bundle


def refresh(folder: Path) -> Bundle:
    """Checksums are not read, so the weights may be new. Of the manifest, only `graphs` and `files` change."""
    before = read_manifest(folder)
    with tempfile.TemporaryDirectory() as scratch:
        fresh = export_bundle(Bundle(folder, before), Path(scratch), report=print)
        for name in fresh.manifest.files.keys() - {WEIGHTS_FILE}:
            shutil.copyfile(fresh.folder / name, folder / name)
    for name in before.files.keys() - fresh.manifest.files.keys():
        (folder / name).unlink(missing_ok=True)
    return seal_bundle(folder, read_manifest(folder).model_copy(update={"graphs": fresh.manifest.graphs}))


if __name__ == "__main__":
    for model in sys.argv[1:] or shipped_names():
        refresh(PRETRAINED / model if model in shipped_names() else Path(model))
