"""The models that a worker serves: loaded, checked and warmed up before it says that it is ready."""

import io

import numpy as np
from PIL import Image

from capsserve.errors import UsageError
from capsserve.images.notices import hide_pillows_size_warning
from capsserve.model import Model
from capsserve.reading.options import ReadOptions

from ..errors import Refusal
from ..settings import Settings
from .offload import Offload
from .served import ServedModel

MODEL_VERSION = "1"


class Registry:
    def __init__(self, settings: Settings, offload: Offload) -> None:
        self._served = {model.manifest.name: ServedModel(model, settings, offload) for model in load_models(settings)}
        self.names = list(self._served)
        self.default = self._served[self.names[0]]

    def get(self, name: str, version: str = "") -> ServedModel:
        """A request only picks among the loaded models: its name is never a path."""
        if name not in self._served:
            raise Refusal("unknown_model", f"unknown model {name!r}: this server has {', '.join(self.names)}")
        if version not in ("", MODEL_VERSION):
            raise Refusal("unknown_model", f"model {name} has no version {version!r}: its version is {MODEL_VERSION}")
        return self._served[name]


def load_models(settings: Settings) -> list[Model]:
    hide_pillows_size_warning()
    models: dict[str, Model] = {}
    for wanted in dict.fromkeys(settings.model):
        model = Model(wanted, settings.backend, settings.device, settings.worker_threads, settings.precision)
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
    model.read([model.prepare(photo.getvalue(), options)], options)
    if (options := ReadOptions("row")).suit(manifest):
        model.line_reader.run(np.zeros((2, *model.line_reader.manifest.input_size), np.float32))
        model.read([model.prepare(photo.getvalue(), options)], options)
