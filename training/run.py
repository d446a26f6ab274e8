"""A whole training run, from a recipe to a bundle."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from capsserve.bundle import MANIFEST_FILE, open_bundle, read_manifest
from capsserve.cpus import usable_cores
from capsserve.errors import UsageError
from capsserve.images.settings import Preparation
from capsserve.nn.networks import build_network
from capsserve.nn.weights import load_network, stored_tensors

from .config.files import differences, load_recipe, overridden, shipped_recipes
from .config.recipe import Recipe
from .data.loading import OF_FILES, TrainingData, open_data
from .data.picture_kind import needs_whole_pictures
from .data.rehearsal import lacking_classes
from .output.checkpoints import CHECKPOINT_FILE, Record, parse_checkpoint
from .output.finish import finish
from .output.folder import claim_folder
from .output.progress import say
from .trainer.adapt import inherit_weights, with_stored_alphabet
from .trainer.cluster import Cluster
from .trainer.learner import Learner
from .trainer.loop import Loop
from .trainer.validation import starting_error


@dataclass(frozen=True)
class RunFlags:
    recipe: str
    out: Path
    data: Path | None = None
    overrides: Sequence[str] = ()
    resume: bool = False
    threads: int | None = None


def train(request: RunFlags, cluster: Cluster) -> tuple[str, ...]:
    """Leave a bundle in the output folder. Returns why each unreadable picture was left out."""
    out = request.out
    with ExitStack() as cleanup:
        # Numbers near zero are many times slower on a CPU. Threads inherit this, so it comes before any are made.
        torch.set_flush_denormal(True)
        cleanup.callback(torch.set_flush_denormal, False)
        checkpoint = cluster.from_leader(lambda: claim_folder(out, request.resume, cleanup))
        if checkpoint:
            record, saved = parse_checkpoint(checkpoint, out / CHECKPOINT_FILE)
            record = _continued(request, record)
            if cluster.from_leader(lambda: b"finished" if _is_finished(out) else None):
                return ()
            data, loop = _resume(request, record, saved, cluster)
        else:
            data, loop = _begin(request, cluster)
        if cluster.leads:
            _announce(loop.record, data, cluster)
        loop.run()
        torch.set_flush_denormal(False)
        if cluster.leads:
            say(f"measuring and exporting the weights of step {loop.record.best.step:,}")
            finish(loop.record, loop.best, data, cluster, out)
            _warn_of_lost_classes(loop.record, data)  # Again, beside an error that says nothing about them.
    return data.skipped


def _begin(request: RunFlags, cluster: Cluster) -> tuple[TrainingData, Loop]:
    recipe = load_recipe(request.recipe, request.overrides)
    start = open_bundle(recipe.start_from) if recipe.start_from else None
    base = start.manifest if start else None
    whole_pictures = needs_whole_pictures(recipe, base, request.data)
    data = open_data(_with_preparation(recipe, whole_pictures), base, request.data, cluster.device)
    record = Record(
        recipe=recipe,
        overrides=tuple(request.overrides),
        data=str(request.data.expanduser().resolve()) if request.data else None,
        data_checksum=data.checksum,
        base=base,
        whole_pictures=whole_pictures,
        threads=torch.get_num_threads(),
    )
    torch.manual_seed(recipe.seed)
    network = build_network(data.manifest.architecture)
    if start:
        trained = load_network(start)
        share = inherit_weights(network, data.manifest.labels, stored_tensors(trained), start.manifest, recipe.grow)
        if data.held_out:
            before: float | None = data.held_out.read_by(start.folder).error
        elif recipe.grow:  # The smaller network lacks some of what is measured.
            before = None
        else:
            before = starting_error(trained, start.manifest, data.manifest, recipe.loss, data.validation)
        record = record.model_copy(update={"error_before": before})
        if cluster.leads:
            say(f"{share:.0%} of the weights start from {start.manifest.name}")
    return data, Loop(Learner(network, recipe, data.sampler, cluster), data, record, request.out, cluster)


def _resume(request: RunFlags, record: Record, saved: dict[str, Tensor], cluster: Cluster) -> tuple[TrainingData, Loop]:
    torch.set_num_threads(request.threads or min(record.threads, usable_cores()))
    path = request.data or (Path(record.data) if record.data else None)
    data = open_data(_with_preparation(record.recipe, record.whole_pictures), record.base, path, cluster.device)
    if record.data_checksum and (data.checksum or "").startswith(OF_FILES) and OF_FILES not in record.data_checksum:
        # Release 1 summed the pictures as it prepared them, which cannot be repeated.
        change = f"from step {record.step} on, a later release prepared the pictures, and could not check them"
        record = record.model_copy(update={"data_checksum": data.checksum, "changes": (*record.changes, change)})
    if record.data_checksum not in (None, data.checksum):
        raise UsageError(f"cannot resume {request.out}: its data has changed; give the same --data, or a new --out")
    if data.manifest.reads_lines:
        data = replace(data, manifest=with_stored_alphabet(data.manifest, saved))
    learner = Learner(build_network(data.manifest.architecture), record.recipe, data.sampler, cluster)
    loop = Loop(learner, data, record, request.out, cluster)
    loop.restore(saved)
    return data, loop


def _with_preparation(recipe: Recipe, whole_pictures: bool) -> Recipe:
    return recipe.model_copy(update={"preparation": Preparation("resize")}) if whole_pictures else recipe


def _continued(request: RunFlags, record: Record) -> Record:
    """The recipe must be the run's own, except for a lower rate, which gets a run past a non-finite loss."""
    # A shipped recipe may have changed since the run began, which is none of the user's doing.
    is_same = request.recipe in shipped_recipes() and request.recipe == record.recipe.name
    given = [*record.overrides, *request.overrides]
    recipe = overridden(record.recipe, request.overrides) if is_same else load_recipe(request.recipe, given)
    old, rate = record.recipe.optimiser, recipe.optimiser.rate
    if rate < old.rate and not record.done:
        update = {
            "recipe": record.recipe.model_copy(update={"optimiser": old.model_copy(update={"rate": rate})}),
            "overrides": (*record.overrides, f"optimiser.rate={rate}"),
            "changes": (*record.changes, f"optimiser.rate was {old.rate} up to step {record.step}, and then {rate}"),
        }
        record = record.model_copy(update=update)
    if change := next(differences(record.recipe.model_dump(), recipe.model_dump()), None):
        raise UsageError(f"cannot resume {request.out}: {change}; keep the run's settings, or choose a new --out")
    return record


def _is_finished(out: Path) -> bool:
    return (out / MANIFEST_FILE).exists() and bool(read_manifest(out).graphs)


def _warn_of_lost_classes(record: Record, data: TrainingData) -> None:
    if record.base and (lost := lacking_classes(record.base, data.manifest.labels)):
        say(
            f"warning: the data lacks {', '.join(lost)}, which {record.base.name} knows: the new model will take "
            "them for its own classes; add images of them, or keep digits with --keep-classes"
        )


def _announce(record: Record, data: TrainingData, cluster: Cluster) -> None:
    manifest = data.manifest
    for warning in [*(f"left out: {cause}" for cause in data.skipped), *data.notes, *record.changes]:
        say(f"warning: {warning}")
    _warn_of_lost_classes(record, data)
    if record.whole_pictures:
        say(
            "the pictures are not writing, so each is scaled whole (preparation.method=resize); "
            "to have writing cut out of them, add --set preparation.method=crop"
        )
    say(
        f"{'resuming' if record.step else 'training'} {manifest.name} ({manifest.parameters:,} parameters, "
        f"{len(manifest.labels)} classes, input {'x'.join(map(str, manifest.input_size))}) "
        f"on {data.title}; {cluster.hardware(record.recipe)}"
    )
