"""Turn a run's best weights into a measured, calibrated bundle in the output folder."""

import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import torch
from pydantic import JsonValue
from torch import Tensor

from capsserve import __version__
from capsserve.bundle import MANIFEST_FILE, WEIGHTS_FILE, Bundle, seal_bundle
from capsserve.bundle.manifest import Manifest, Measurement
from capsserve.errors import CapsserveError
from capsserve.evaluation.calibration import fit_line_odds
from capsserve.evaluation.results import run_trial
from capsserve.model import LINE_READER, Model
from capsserve.nn.networks import Network, build_network
from capsserve.nn.weights import save_weights
from capsserve.plugins import export_bundle
from capsserve.reading.calibration import Calibration
from capsserve.tensors import Floats, Outputs

from ..config.recipe import LabelledData
from ..data.batches import Batch
from ..data.labelled_lines import HeldOut
from ..data.loading import TrainingData
from ..data.self_teaching import SelfTeaching
from ..trainer.cluster import Cluster
from ..trainer.validation import calibration_for, symbol_error, symbol_outputs, validate
from .adaptation import WorseReaderError, assessed
from .checkpoints import Record
from .plots import plot_curves, plot_reconstructions


def finish(record: Record, weights: Mapping[str, Tensor], data: TrainingData, cluster: Cluster, out: Path) -> None:
    network = build_network(data.manifest.architecture).eval()
    # Rounded as the bundle stores them, so that the figures are those of the model that is served.
    rounded = {name: tensor.half() for name, tensor in weights.items()}
    if not all(tensor.isfinite().all() for tensor in rounded.values()):
        raise CapsserveError(f"the weights in {out} grew too large for float16: train anew with a lower optimiser.rate")
    network.load_state_dict(rounded)
    network.to(cluster.device)
    manifest = _measured(network, record, data).model_copy(
        update={"training": _history(record, data, cluster.hardware(record.recipe))}
    )
    plot_curves(record.history, out)
    plot_reconstructions(network, data.validation, out)

    staging = out / ".bundle.draft"
    (staging / "weights").mkdir(parents=True)
    save_weights(network, staging / "weights" / WEIGHTS_FILE)
    bundle = seal_bundle(staging / "weights", manifest)
    names = [*bundle.manifest.files, MANIFEST_FILE]
    try:
        exported = export_bundle(bundle, staging / "exported", with_int8=isinstance(record.recipe.data, LabelledData))
        if data.held_out:
            exported = _measured_in_use(exported, data.held_out)
        if isinstance(data.sampler, SelfTeaching):
            base = Model(record.recipe.start_from or LINE_READER, device="cpu").run
            exported = assessed(exported, data.sampler, base, out, is_labelled=data.held_out is not None)
        bundle, names = exported, [*exported.manifest.files, MANIFEST_FILE]
    except WorseReaderError:
        names = []
        raise
    except CapsserveError as error:
        raise CapsserveError(f"{out} has the weights but no graphs (--resume tries again): {error}") from error
    finally:
        # The manifest goes last: until it is there the folder is an unfinished run, not a damaged bundle.
        for name in names:
            (bundle.folder / name).replace(out / name)
        shutil.rmtree(staging)


@torch.no_grad()
def _measured(network: Network, record: Record, data: TrainingData) -> Manifest:
    is_generated = isinstance(data.sampler, SelfTeaching) and not data.held_out
    held_out, counts = (
        "Generated writing" if is_generated else f"{data.title}, validation split",
        data.manifest.digit_counts,
    )
    recipe, images = record.recipe, len(data.validation.images)
    if not isinstance(data.validation, Batch):
        error = validate(network, recipe.loss, data.validation, counts).error
        return data.manifest.model_copy(
            update={"accuracy": (Measurement(dataset=held_out, images=images, error=error),)}
        )
    outputs = symbol_outputs(network, data.validation.images)
    calibration = calibration_for(outputs, data.validation, counts, recipe.loss, recipe.singles_per_pair)
    manifest = data.manifest.model_copy(update={"calibration": replace(calibration, fitted_on=held_out)})
    # With the calibration that is shipped, as the error before fine-tuning was, so that the two can be compared.
    validated = Measurement(
        dataset=held_out, images=images, error=symbol_error(outputs, data.validation, counts, calibration)
    )

    def run(batch: Floats) -> Outputs:
        return symbol_outputs(network, torch.from_numpy(batch))

    accuracy = [run_trial(trial, manifest, run).measurement for trial in data.tests]
    return manifest.model_copy(update={"accuracy": (*accuracy, validated)})


def _measured_in_use(bundle: Bundle, pictures: HeldOut) -> Bundle:
    result = pictures.read_by(bundle.folder)
    odds = fit_line_odds([each.confidence for each in result.readings], [each.right for each in result.readings])
    update = {
        "accuracy": (Measurement(dataset=result.title, images=len(result.readings), error=result.error),),
        "calibration": Calibration(line=odds, fitted_on=result.title),
    }
    return seal_bundle(bundle.folder, bundle.manifest.model_copy(update=update))


def _history(record: Record, data: TrainingData, hardware: str) -> dict[str, JsonValue]:
    history: dict[str, JsonValue] = {
        "trainer": f"capsserve train {__version__}",
        "hardware": hardware,
        "seconds": round(record.seconds),
        "data": data.title,
        "validation": f"{len(data.validation.images):,} images kept out of this run; they alone picked the weights.",
        "weights": f"the moving average at step {record.best.step} of {record.step}, in float16",
        "recipe": record.recipe.model_dump(mode="json", exclude={"architecture", "description", "start_from"}),
    }
    if record.error_before is not None:
        history["validation_error_before"] = record.error_before
    if record.changes:
        history["changes"] = list(record.changes)
    if record.base:
        history["fine_tuned_from"] = {
            "name": record.base.name,
            "weights_sha256": record.base.files[WEIGHTS_FILE],
            "training": record.base.training,
        }
    return history
