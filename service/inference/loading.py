"""Load a model, check it and warm it up, before any request reaches it."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

from capsserve.errors import BundleError
from capsserve.model import Model
from capsserve.reading.options import ReadOptions

from ..settings import Settings


def load_model(wanted: str | Path, settings: Settings) -> Model:
    """Graphs, buffers and image decoders are set up on first use, which should not be a caller's."""
    model = Model(wanted, settings.backend, settings.device, settings.worker_threads, settings.precision)
    manifest = model.manifest
    ReadOptions().check(manifest)
    batch = np.random.default_rng(0).random((settings.max_batch, *manifest.input_size), np.float32)
    for halvings in range(len(batch).bit_length()):  # A back end may choose its graph by the batch's size.
        outputs = model.run(batch[: len(batch) >> halvings])
        if not (np.isfinite(outputs["scores"]).all() and np.isfinite(outputs["poses"]).all()):
            raise BundleError(f"bundle {model.bundle.folder} answers with NaN or infinity: export it again")
    if manifest.architecture.decoder:
        model.reconstruct(outputs["poses"][0], [0])
    photo = io.BytesIO()
    Image.radial_gradient("L").save(photo, "JPEG")
    options = ReadOptions(uncertainty=bool(manifest.architecture.draws))
    model.read([photo.getvalue()], options)
    if ReadOptions("row").suit(manifest):
        lines = model.network("lines")
        lines.run(np.zeros((2, *lines.manifest.input_size), np.float32))
    return model
