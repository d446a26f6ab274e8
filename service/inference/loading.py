"""Load the models that the settings name, before the server says that it is ready."""

import io

import numpy as np
from PIL import Image

from capsserve.errors import UsageError
from capsserve.model import Model, prepare_picture
from capsserve.reading.options import ReadOptions

from ..settings import Settings


def load_models(settings: Settings) -> list[Model]:
    """Load, check and warm up every model."""
    models: dict[str, Model] = {}
    for wanted in dict.fromkeys(settings.model):
        model = Model(wanted, settings.backend, settings.device, settings.worker_threads)
        other = models.setdefault(model.manifest.name, model)
        if other is not model:
            raise UsageError(
                f"{other.bundle.folder} and {model.bundle.folder} are both named {model.manifest.name!r}: "
                'change "name" in the model.json of one'
            )
        _warm_up(model, settings.max_batch)
    return list(models.values())


def _warm_up(model: Model, max_batch: int) -> None:
    """Graphs, buffers and image decoders are set up on first use, which should not be a caller's."""
    manifest = model.manifest
    ReadOptions().check(manifest)
    batch = np.zeros((max_batch, *manifest.input_size), np.float32)
    for halvings in range(max_batch.bit_length()):  # A back end may choose its graph by the batch's size.
        outputs = model.run(batch[: max_batch >> halvings])
    if manifest.architecture.decoder:
        model.reconstruct(outputs["poses"][0], [0])
    photo = io.BytesIO()
    Image.radial_gradient("L").save(photo, "JPEG")
    options = ReadOptions(uncertainty=bool(manifest.architecture.draws))
    model.read([prepare_picture(photo.getvalue(), manifest, options)], options)
    if (options := ReadOptions("row")).suit(manifest):
        model.line_reader.run(np.zeros((2, *model.line_reader.manifest.input_size), np.float32))
        model.read([prepare_picture(photo.getvalue(), manifest, options)], options)
