"""The experiments of the capsule papers: each trains a few variants and tests them alike."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from capsserve.atomic import write_atomically
from capsserve.bundle import read_manifest
from capsserve.bundle.manifest import Manifest, Measurement
from capsserve.cli.terminal import table
from capsserve.errors import CapsserveError, UsageError
from capsserve.evaluation.affine import read_affnist
from capsserve.evaluation.datasets import DataError, Labelled, read_labelled_idx
from capsserve.evaluation.downloads import download
from capsserve.evaluation.measures import wilson_interval
from capsserve.evaluation.report import rate_and_interval
from capsserve.evaluation.results import run_trial
from capsserve.evaluation.trials import Trial, affine_trial, possible_trials, shifted_trial, single_trial
from capsserve.model import Model

from .config.files import load_recipe
from .output.checkpoints import CHECKPOINT_FILE, Record, parse_checkpoint
from .output.plots import Bar, plot_errors
from .run import RunFlags, train
from .trainer.cluster import Cluster

RESULTS_FILE, PLOT_FILE = "results.json", "results.png"
FORMAT_VERSION = 1

_AFFINE_COPIES = {"small": 3, "paper": 32}  # Of each test digit; affNIST has 32.
_ONE_ITERATION, _NO_DECODER = "architecture.routing.iterations=1", "architecture.decoder=[]"


class Variant(NamedTuple):
    name: str
    paper_error: float | None  # On the experiment's last test set.
    overrides: tuple[str, ...] = ()
    cnn: bool = False
    recipe: str | None = None  # In place of the scale's.


class Scale(NamedTuple):
    capsules: str  # Recipes.
    cnn: str
    overrides: tuple[str, ...] = ()


class Experiment(NamedTuple):
    variants: tuple[Variant, ...]
    scales: dict[str, Scale]
    dataset: str = "mnist"


def _on_smallnorb(paper_errors: dict[str, float], *overrides: str) -> Experiment:
    names = "em", "vb", "uncertainty", "star", "em-once", "cnn"
    variants = tuple(Variant(name, paper_errors.get(name), recipe=f"{name}-norb") for name in names)
    return Experiment(variants, {"small": Scale("em-norb", "cnn-norb", overrides)}, "smallnorb")


_PAIRS = ("architecture.input_size=[1,36,36]", "data.shift=4", "data.pairs=1")
_SHIFTED = ("architecture.input_size=[1,40,40]", "data.shift=6", "data.pairs=0")
# The paper stopped training at 99.23% on shifted digits, to compare networks that are equally good there.
_AS_GOOD_AS_THE_PAPER = ("target_error=0.0077", "validate_every=500", "steps=300_000", "optimiser.decay_steps=2000")
EXPERIMENTS = {
    "routing": Experiment(
        (
            Variant("1-iteration", 0.0034, (_ONE_ITERATION, _NO_DECODER)),
            Variant("1-iteration-reconstruction", 0.0029, (_ONE_ITERATION,)),
            Variant("3-iterations", 0.0035, (_NO_DECODER,)),
            Variant("3-iterations-reconstruction", 0.0025),
            Variant("cnn", 0.0039, cnn=True),
        ),
        {"small": Scale("quickstart", "quickstart-cnn"), "paper": Scale("paper-mnist", "paper-cnn-mnist")},
    ),
    "overlap": Experiment(
        (
            Variant("capsules", 0.052),
            Variant("1-iteration", None, (_ONE_ITERATION,)),
            Variant("uncertainty", None, (_ONE_ITERATION, "architecture.routing.algorithm=uncertainty")),
            Variant("cnn", 0.081, cnn=True),
        ),
        {
            "small": Scale("quickstart", "quickstart-cnn", _PAIRS),
            "paper": Scale("paper-multimnist", "paper-cnn-multimnist"),
        },
    ),
    "affine": Experiment(
        (Variant("capsules", 0.21), Variant("cnn", 0.34, cnn=True)),
        {
            "small": Scale("quickstart", "quickstart-cnn", (*_SHIFTED, "target_error=0.015", "validate_every=100")),
            "paper": Scale("paper-mnist", "paper-cnn-multimnist", (*_SHIFTED, *_AS_GOOD_AS_THE_PAPER)),
        },
    ),
    "norb": _on_smallnorb({"em": 0.018, "vb": 0.016, "uncertainty": 0.014, "cnn": 0.052}),
    "azimuth": _on_smallnorb({"em": 0.135, "cnn": 0.2}, "data.viewpoints=azimuth"),
    "elevation": _on_smallnorb({"em": 0.123, "cnn": 0.178}, "data.viewpoints=elevation"),
}


@dataclass(frozen=True)
class Study:
    name: str
    scale: Literal["small", "paper"]
    out: Path
    data: Path | None
    affnist: Path | None
    overrides: Sequence[str]
    resume: bool
    threads: int | None


class Outcome(NamedTuple):
    variant: Variant
    manifest: Manifest
    record: Record
    results: list[tuple[Measurement, tuple[float, float]]]  # Each with its error's 95% interval.


def run_experiment(study: Study, cluster: Cluster) -> str:
    """Train each variant in its own subfolder, and return the table of results."""
    requests = requests_for(study)
    # Whatever can be wrong is found before hours of training.
    for request in requests:
        load_recipe(request.recipe, request.overrides)
    if study.affnist and study.name != "affine":
        raise UsageError(f"--affnist is for the experiment affine, not {study.name}")
    affnist = read_affnist(study.affnist.expanduser()) if study.affnist else None
    test = _read_mnist_test(study.data) if EXPERIMENTS[study.name].dataset == "mnist" else None
    cluster.from_leader(lambda: _require_unused(study))

    for request in requests:
        train(request, cluster)
    if not cluster.leads:
        return ""
    variants = EXPERIMENTS[study.name].variants
    outcomes = [_test(study, variant, test, affnist, str(cluster.device)) for variant in variants]
    document = {"format_version": FORMAT_VERSION, "experiment": study.name, "scale": study.scale}
    runs = {"runs": [_summary(outcome) for outcome in outcomes]}
    write_atomically(study.out / RESULTS_FILE, json.dumps(document | runs, indent=2).encode())
    _plot(outcomes, study.out / PLOT_FILE)
    return _table(outcomes)


def requests_for(study: Study) -> list[RunFlags]:
    variants, scales, _ = EXPERIMENTS[study.name]
    if study.scale not in scales:
        raise UsageError(f"the experiment {study.name} has only the small scale: enlarge it with --set")
    scale = scales[study.scale]
    return [
        RunFlags(
            variant.recipe or (scale.cnn if variant.cnn else scale.capsules),
            study.out / variant.name,
            study.data,
            [f"name={variant.name}", *scale.overrides, *study.overrides, *variant.overrides],
            study.resume,
            study.threads,
        )
        for variant in variants
    ]


def _read_mnist_test(data: Path | None) -> Labelled:
    test = read_labelled_idx(data.expanduser() if data else download("mnist"), "test", "mnist")
    if test.title != "MNIST":
        raise DataError(f"{data} holds {test.title}, and the paper's figures are for MNIST: give that as --data")
    return test


def _require_unused(study: Study) -> None:
    if not study.resume and study.out.exists() and any(study.out.iterdir()):
        raise CapsserveError(f"{study.out} already exists: add --resume to go on with it, or choose another --out")


def _test(study: Study, variant: Variant, test: Labelled | None, affnist: Labelled | None, device: str) -> Outcome:
    folder = study.out / variant.name
    record, _ = parse_checkpoint((folder / CHECKPOINT_FILE).read_bytes(), folder / CHECKPOINT_FILE)
    if test is None:  # The run has measured its test sets itself, and last its validation split.
        manifest = read_manifest(folder)
        measured = [(each, wilson_interval(each.error, each.images)) for each in manifest.accuracy[:-1]]
        return Outcome(variant, manifest, record, measured)
    # On a GPU, PyTorch is the one back end that is sure to be installed for it.
    model = Model(folder, "auto" if device == "cpu" else "torch", device, study.threads)
    trials = _trials(study, test, affnist, model.manifest)
    results = [run_trial(trial, model.manifest, model.run) for trial in trials]
    measured = [(result.measurement, result.interval(result.measurement.error)) for result in results]
    return Outcome(variant, model.manifest, record, measured)


def _trials(study: Study, test: Labelled, affnist: Labelled | None, manifest: Manifest) -> list[Trial]:
    if study.name != "affine":
        return possible_trials(test, manifest)
    count = _AFFINE_COPIES[study.scale] * len(test.images)
    transformed = single_trial(affnist, manifest) if affnist else affine_trial(test, manifest, count)
    return [shifted_trial(test, manifest), transformed]


def _summary(outcome: Outcome) -> dict[str, Any]:
    return {
        "name": outcome.variant.name,
        "parameters": outcome.manifest.parameters,
        "steps": outcome.record.step,
        "batch": outcome.record.recipe.batch,
        "seconds": round(outcome.record.seconds),
        "paper_error": outcome.variant.paper_error,
        "results": [measured.model_dump() | {"interval": interval} for measured, interval in outcome.results],
    }


def _plot(outcomes: list[Outcome], path: Path) -> None:
    """The last test set, which is the one that the paper's figures are for."""
    bars = []
    for variant, _, _, results in outcomes:
        measured, interval = results[-1]
        bars.append(Bar(variant.name, measured.error, interval, variant.paper_error))
    plot_errors(f"{measured.dataset} error", bars, path)


def _table(outcomes: list[Outcome]) -> str:
    titles = [f"{measured.dataset} error" for measured, _ in outcomes[0].results]
    rows = [
        [
            variant.name,
            f"{manifest.parameters:,}",
            f"{record.step:,} x {record.recipe.batch}",
            *(rate_and_interval(measured.error, interval) for measured, interval in results),
            f"{100 * variant.paper_error:.3g}%" if variant.paper_error else "",
        ]
        for variant, manifest, record, results in outcomes
    ]
    return table(["network", "parameters", "steps x batch", *titles, "paper"], rows)
