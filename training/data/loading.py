"""Turn a recipe's data settings and --data into batches, a validation split and the shape of the model."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray

from capsserve.bundle.architecture import Architecture, FinderArchitecture, LineArchitecture
from capsserve.bundle.manifest import Manifest
from capsserve.errors import UsageError
from capsserve.evaluation.datasets import DIGITS, DataError, Labelled, as_floats, find_idx_folder
from capsserve.evaluation.label_files import is_label_file
from capsserve.evaluation.pairs import SHIFT
from capsserve.evaluation.smallnorb import Viewpoints, by_viewpoint, smallnorb_in
from capsserve.evaluation.sources import Source, open_source
from capsserve.evaluation.trials import Trial, possible_trials
from capsserve.images.crops import cut_line
from capsserve.images.mnist_style import as_mnist, has_mnist_size
from capsserve.images.settings import Preparation
from capsserve.model import LINE_READER, Model
from capsserve.nn.networks import build_network
from capsserve.reading.alphabet import ALPHABET
from capsserve.reading.template import read_template

from ..config.recipe import ImageData, LabelledData, Recipe
from ..trainer.adapt import fit_architecture
from .batches import AnyBatch, Sampler
from .labelled_lines import HeldOut, LabelledLineSampler, open_labelled_lines
from .notary import open_notary
from .own_pictures import open_own_pictures, refuse, too_little
from .pictures.sampler import open_pictures
from .real_lines import line_batch
from .rehearsal import packaged_sources, with_rehearsal
from .samplers import ImageSampler
from .self_teaching import SelfTeaching
from .synthetic.line_samples import LineSampler
from .synthetic.settings import WritingData
from .synthetic.sources import open_sources
from .synthetic.tile_samples import TileSampler

# Not the recipe's seed: runs that differ in their seed are validated on the same images.
_SPLIT_SEED = 0
_REHEARSED = 300
OF_FILES = "files:"  # Starts the checksum of a folder of pictures.

Counts = tuple[Literal[0, 1, 2], ...]


@dataclass(frozen=True)
class TrainingData:
    title: str
    manifest: Manifest  # The model that this data calls for, before it is trained.
    sampler: Sampler
    validation: AnyBatch
    tests: list[Trial]  # Measured once, when the run is over.
    checksum: str | None = None
    skipped: tuple[str, ...] = ()
    held_out: HeldOut | None = None  # The pictures behind `validation`, if they are a user's numbers.
    notes: tuple[str, ...] = ()  # What was assumed about the data.


def open_data(recipe: Recipe, base: Manifest | None, path: Path | None, device: torch.device) -> TrainingData:
    architecture = base.architecture if base and not recipe.grow else recipe.architecture
    assert architecture is not None
    preparation = recipe.preparation or (base.preparation if base else Preparation())
    if isinstance(recipe.data, LabelledData):
        return _open_own(recipe, recipe.data, architecture, path)
    if is_label_file(path):
        raise UsageError(f"{path} is a table of written numbers: train on it with the recipe fine-tune-numbers")
    if isinstance(recipe.data, WritingData) != isinstance(architecture, LineArchitecture | FinderArchitecture):
        raise UsageError(
            f"a {architecture.kind} network cannot learn from {recipe.data.kind} data: "
            "line-capsules and finder networks take the kind writing, as in the recipes numbers and finder"
        )
    if isinstance(recipe.data, WritingData):
        return _open_writing(recipe, recipe.data, architecture, path)
    if isinstance(recipe.data, ImageData):
        source = open_source(path, recipe.data.dataset, architecture.input_size, preparation)
        return _open_images(recipe, recipe.data, architecture, base, source, device)

    if path is not None and find_idx_folder(path) is None:
        raise UsageError(f"{path} holds no MNIST, which this recipe needs: for your own data, use the recipe fine-tune")
    sampler, validation, names = open_pictures(recipe.data, path, architecture.input_size, preparation, device)
    manifest = _describe(recipe, architecture, architecture.input_size, DIGITS, (0, 1, 2), preparation)
    test = open_source(path, "mnist", architecture.input_size, preparation).read("test")
    tests = possible_trials(test, manifest) if test else []
    return TrainingData(f"Generated pictures (from {', '.join(names)})", manifest, sampler, validation, tests)


def _open_writing(recipe: Recipe, settings: WritingData, architecture: Architecture, path: Path | None) -> TrainingData:
    if path is None:
        raise UsageError("this recipe needs --data: a folder that holds mnist/, usps/ and hands/")
    training, held_out = (
        open_sources(settings, settings.collections, path.expanduser(), part) for part in ("train", "validation")
    )
    reads = isinstance(architecture, LineArchitecture)
    sampler = LineSampler if reads else TileSampler
    labels, preparation = (ALPHABET, Preparation("line")) if reads else (("writing",), Preparation("tiles"))
    manifest = _describe(recipe, architecture, architecture.input_size, labels, (1,), preparation)
    real, real_held_out = (
        open_notary(path.expanduser(), part) if settings.notary else [] for part in ("train", "validation")
    )
    validation = sampler(held_out, real_held_out).validation(settings.validation_images)
    title = "Generated writing" + " and notary pages" * settings.notary
    return TrainingData(title, manifest, sampler(training, real), validation, [], training.checksum)


def _open_own(recipe: Recipe, settings: LabelledData, architecture: Architecture, path: Path | None) -> TrainingData:
    if not isinstance(architecture, LineArchitecture):
        raise UsageError("only a line reader learns from written numbers: give --from numbers, or a model made from it")
    if path is None or not (is_label_file(path) or path.expanduser().is_dir()):
        raise UsageError("this recipe needs --data: a folder of pictures, or LABELS.csv with the columns file and text")
    if settings.labels and is_label_file(path):
        raise UsageError("--labels goes with a folder: give --data the folder of the pictures, or leave --labels out")
    manifest = _describe(recipe, architecture, architecture.input_size, ALPHABET, (1,), Preparation("line"))
    table, data = path if is_label_file(path) else Path(settings.labels) if settings.labels else None, None
    lines = open_labelled_lines(table, settings) if table else None
    if table and lines:
        validation = line_batch(lines.validation, [cut_line(each.patch, each.line)[0] for each in lines.validation])
        title, sampler = (
            f"{table.name} ({len(lines.training):,} lines of writing)",
            LabelledLineSampler(lines.training, settings.generated),
        )
        data = TrainingData(
            title, manifest, sampler, validation, [], lines.checksum, lines.skipped, lines.held_out, lines.notes
        )
        if table == path:
            return data
    base = Model(recipe.start_from or LINE_READER, device="cpu", precision="fp32")
    template = read_template(settings.template) if settings.template else None
    pictures = open_own_pictures(path.expanduser(), template, base, lines.files if lines else ())
    if cause := too_little(pictures, base.run):
        if data is None:
            raise refuse(path, cause, pictures)
        return replace(
            data,
            notes=(
                *data.notes,
                *[f"only the labelled pictures are learned from: of the rest of {path}, {cause}"]
                * bool(pictures.lines),
            ),
        )
    teaching = SelfTeaching(pictures, lines.training if lines else (), settings.validation, settings.generated)
    title = f"{path.resolve().name} ({len(pictures.lines):,} numbers with no labels)"
    if data is None:
        # With no labels, the validation error tells only how much of other writing is forgotten.
        data = TrainingData(
            "", manifest, teaching, LineSampler(packaged_sources("validation")).validation(_REHEARSED), [], ""
        )
    return replace(
        data,
        title=" and ".join(filter(None, [title, data.title])),
        sampler=teaching,
        checksum=f"{data.checksum}{pictures.checksum}",
        skipped=(*data.skipped, *pictures.skipped),
    )


def _open_images(
    recipe: Recipe,
    settings: ImageData,
    architecture: Architecture,
    base: Manifest | None,
    source: Source,
    device: torch.device,
) -> TrainingData:
    data, tests = _read_splits(source, settings.viewpoints)
    if settings.validation_instances:
        held_out = _hold_out_instances(data, settings.validation_instances)
    else:
        held_out = _hold_out(data, settings.validation, least=1 if settings.keep_classes else 2)

    size = data.images.shape[1:]
    settled = data.sources or recipe.preparation or _is_laid_out_as_mnist(data)  # Pictures come prepared.
    preparation = source.preparation if settled else replace(source.preparation, method="resize")
    if data.croppable:
        height, width = np.minimum(size, architecture.input_size)[1:].tolist()
    elif preparation.method != "resize":  # Black padding is more paper.
        height, width = np.maximum(size, architecture.input_size)[1:].tolist()
    else:  # Serving scales a picture to the whole input, so training must fill it too.
        margin = 2 * SHIFT if settings.pairs and not data.sources else 0
        height, width = size[1] + margin, size[2] + margin
    if settings.keep_classes:
        data, held_out = with_rehearsal(data, held_out, base, preparation)
    counts: Counts = (1,) if settings.pairs == 0 else (2,) if settings.pairs == 1 else (1, 2)
    manifest = _describe(recipe, architecture, (size[0], height, width), data.names, counts, preparation)

    images, labels, held = map(torch.from_numpy, (data.images, data.labels, held_out))
    sampler = ImageSampler(images[~held].to(device), labels[~held].to(device), (height, width), settings)
    as_tested = {"warp": False, "jitter": False} | ({"shift": 0} if data.croppable else {})
    unwarped = ImageSampler(images[held], labels[held], (height, width), settings.model_copy(update=as_tested))
    validation = unwarped.around(torch.arange(int(held.sum())), torch.Generator().manual_seed(_SPLIT_SEED))
    skipped = tuple(cause for part in (data, *tests) for cause in part.skipped)
    trials = [trial for test in tests for trial in possible_trials(test, manifest)]
    return TrainingData(data.title, manifest, sampler, validation, trials, _checksum(data), skipped)


def _read_splits(source: Source, viewpoints: Viewpoints | None) -> tuple[Labelled, list[Labelled]]:
    """What is trained and validated on, and the test sets."""
    if viewpoints:
        folder = smallnorb_in(source.path)
        return by_viewpoint(folder, "train", viewpoints)[0], list(by_viewpoint(folder, "test", viewpoints))
    return source.read("train") or source.read_all(), list(filter(None, [source.read("test")]))


def _checksum(data: Labelled) -> str:
    files = data.files_checksum
    checksum = hashlib.sha256(files.encode() if files else np.ascontiguousarray(data.images).data)
    checksum.update(data.labels.tobytes() + repr(data.names).encode())
    return (OF_FILES if files else "") + checksum.hexdigest()


def _is_laid_out_as_mnist(data: Labelled) -> bool:
    """Whether serving would only pad most of these. If not, they must not go through the finder."""
    _, channels, height, width = data.images.shape
    if channels != 1 or not has_mnist_size((width, height), height, width):
        return False
    sample = np.rint(as_floats(data.images[:: len(data.images) // 100 + 1, 0]) * 255).astype(np.uint8)
    unchanged = sum((ready := as_mnist(image)) is not None and np.array_equal(ready[0], image) for image in sample)
    return unchanged > 0.9 * len(sample)


def _hold_out(data: Labelled, share: float, least: int) -> NDArray[np.bool_]:
    """The same share of every class, with at least one image on each side where it has two. `least` classes must."""
    order = np.random.RandomState(_SPLIT_SEED).permutation(len(data.labels))
    held = np.zeros(len(order), bool)
    for label in np.unique(data.labels):
        members = order[data.labels[order] == label]
        held[members[: min(len(members) - 1, max(1, round(share * len(members))))]] = True
    if len(np.unique(data.labels[held])) < least:
        classes = "two classes" if least == 2 else "a class"
        raise DataError(f"{data.title} is too small to train on: it needs {classes} with two images or more each")
    return held


def _hold_out_instances(data: Labelled, instances: tuple[int, ...]) -> NDArray[np.bool_]:
    known = [] if data.instances is None else np.unique(data.instances).tolist()
    if data.instances is None or not set(instances) < set(known):
        raise DataError(f"data.validation_instances must be some, but not all, of those of {data.title}: {known}")
    return np.isin(data.instances, instances)


def _describe(
    recipe: Recipe,
    architecture: Architecture,
    input_size: tuple[int, int, int],
    labels: tuple[str, ...],
    digit_counts: Counts,
    preparation: Preparation,
) -> Manifest:
    fitted = fit_architecture(architecture, input_size, len(labels))
    with torch.device("meta"):
        parameters = sum(parameter.numel() for parameter in build_network(fitted).parameters())
    return Manifest(
        name=recipe.name,
        description=recipe.description,
        architecture=fitted,
        parameters=parameters,
        labels=labels,
        digit_counts=digit_counts,
        preparation=preparation,
        line_reader=recipe.line_reader,
    )
