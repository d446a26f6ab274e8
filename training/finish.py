"""Turn a run's best weights into a measured, calibrated bundle in the output folder."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from pydantic import JsonValue
from torch import Tensor

from capsserve import __version__
from capsserve.bundle import MANIFEST_FILE, WEIGHTS_FILE, Bundle, seal_bundle
from capsserve.errors import CapsserveError
from capsserve.evaluation.calibration import fit_calibration
from capsserve.manifest import Manifest, Measurement
from capsserve.nn.networks import build_network
from capsserve.nn.weights import save_weights
from capsserve.plugins import export_bundle

from .checkpoints import Record
from .data import TrainingData
from .losses import Objective
from .validation import validate


def finish(record: Record, weights: Mapping[str, Tensor], data: TrainingData, hardware: str, out: Path) -> Bundle:
    recipe = record.recipe
    network = build_network(data.architecture).eval()
    # Rounded as the bundle stores them, so that the figures are those of the model that is served.
    network.load_state_dict({name: tensor.half() for name, tensor in weights.items()})
    held_out = f"{data.name}, validation split"
    result = validate(Objective(network, recipe.loss), data.validation, data.digit_counts)
    manifest = Manifest(
        name=recipe.name,
        description=recipe.description,
        architecture=data.architecture,
        parameters=sum(parameter.numel() for parameter in network.parameters()),
        labels=data.labels,
        digit_counts=data.digit_counts,
        preparation=data.preparation,
        calibration=fit_calibration(result.scores, data.validation.labels.cpu().numpy(), data.digit_counts, held_out),
        training=_history(record, data, hardware),
        accuracy=(Measurement(dataset=held_out, images=len(result.scores), error=result.error),),
    )
    staging = out / ".bundle.draft"
    shutil.rmtree(staging, ignore_errors=True)
    (staging / "weights").mkdir(parents=True)
    save_weights(network, staging / "weights" / WEIGHTS_FILE)
    bundle = seal_bundle(staging / "weights", manifest)
    try:
        bundle = export_bundle(bundle, staging / "exported")
    except CapsserveError as error:
        raise CapsserveError(f"{out} has the weights but no graphs (--resume tries again): {error}") from error
    finally:
        # The manifest goes last: until it is there the folder is an unfinished run, not a damaged bundle.
        for name in [*bundle.manifest.files, MANIFEST_FILE]:
            (bundle.folder / name).replace(out / name)
        shutil.rmtree(staging)
    return Bundle(out, bundle.manifest)


def _history(record: Record, data: TrainingData, hardware: str) -> dict[str, JsonValue]:
    history: dict[str, JsonValue] = {
        "trainer": f"capsserve train {__version__}",
        "hardware": hardware,
        "seconds": round(record.seconds),
        "data": data.name,
        "validation": f"{len(data.validation.images):,} images kept out of this run; they alone picked the weights.",
        "weights": f"the moving average at step {record.best.step} of {record.step}, in float16",
        "recipe": record.recipe.model_dump(mode="json", exclude={"architecture", "description", "start_from"}),
    }
    if record.base:
        history["fine_tuned_from"] = {
            "name": record.base.name,
            "weights_sha256": record.base.files[WEIGHTS_FILE],
            "training": record.base.training,
        }
    return history
