"""`capsserve train` and `capsserve experiment`."""

from pathlib import Path
from typing import Annotated, Literal, cast

import typer

from capsserve.cli import flags

_WORSE = 0.02

_Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a recipe value, such as steps=500. May be repeated."),
]
_Resume = Annotated[bool, typer.Option("--resume", help="Go on from where the run in --out stopped.")]


def train(
    recipe: Annotated[
        str, typer.Argument(metavar="RECIPE", help="A TOML file, or a shipped recipe such as adapt-numbers.")
    ],
    out: Annotated[Path, typer.Option("--out", help="A new folder for the run. It ends as a model bundle.")],
    data: Annotated[
        Path | None,
        typer.Option("--data", help="A folder of pictures, LABELS.csv, IDX files, an npz file or class subfolders."),
    ] = None,
    start_from: Annotated[str | None, typer.Option("--from", metavar="MODEL", help="Fine-tune this model.")] = None,
    keep_classes: Annotated[
        bool, typer.Option("--keep-classes", help="Keep the digits that the data lacks, and rehearse them.")
    ] = False,
    template: Annotated[
        Path | None, typer.Option("--template", help="For adapt-numbers: the form that the pictures show.")
    ] = None,
    labels: Annotated[
        Path | None, typer.Option("--labels", help="For adapt-numbers: a table of right answers for some pictures.")
    ] = None,
    overrides: _Overrides = None,
    resume: _Resume = False,
    device: flags.DeviceFlag = "auto",
    threads: flags.ThreadsFlag = None,
) -> None:
    """Train or fine-tune a model."""
    from capsserve.bundle import read_manifest
    from capsserve.cli.terminal import printable
    from capsserve.errors import needs_extra

    with needs_extra("train", "training"):
        from . import run
        from .output.adaptation import Changes
        from .trainer.cluster import join_cluster
        from .trainer.heap import keep_freed_memory

    out = out.expanduser()
    settings = [*(overrides or []), *([f"start_from={start_from}"] if start_from else [])]
    settings += ["data.keep_classes=true"] * keep_classes
    settings += [f"data.template={template.expanduser().resolve()}"] if template else []
    settings += [f"data.labels={labels.expanduser().resolve()}"] if labels else []
    keep_freed_memory()
    with join_cluster(device, threads) as cluster:
        skipped = run.train(run.RunFlags(recipe, out, data, settings, resume, threads), cluster)
    if cluster.leads:
        manifest = read_manifest(out)
        for result in manifest.accuracy:
            print(printable(f"{result.dataset}: {result.error:.2%} error on {result.images:,} images"))
        if isinstance(before := manifest.training.get("validation_error_before"), float):
            print(f"validation error: {before:.2%} before fine-tuning, {manifest.accuracy[-1].error:.2%} after")
            if manifest.calibration.line and manifest.accuracy[-1].error > before + _WORSE:
                print(
                    "warning: it reads these worse than the model that it started from: keep that one for such writing"
                )
        if isinstance(changes := manifest.training.get("adaptation"), dict):
            print(*Changes(**cast(dict[str, int], changes)).lines(), sep="\n")
        print(printable(f"the model is in {out}"))
        if skipped:
            raise typer.Exit(flags.EXIT_SOME_INPUTS_FAILED)


def experiment(
    name: Annotated[
        Literal["routing", "overlap", "affine", "norb", "azimuth", "elevation"],
        typer.Argument(
            metavar="NAME",
            help="routing: 1 or 3 iterations, with or without reconstruction, and a CNN, on MNIST. "
            "overlap: the same on MultiMNIST. affine: train on shifted digits, test on transformed ones. "
            "norb: the matrix routers on smallNORB. azimuth, elevation: the same, tested on novel viewpoints.",
        ),
    ],
    out: Annotated[Path, typer.Option("--out", help="A new folder for the runs and their results.")],
    data: Annotated[
        Path | None, typer.Option("--data", help="MNIST's or smallNORB's files. Default: download them.")
    ] = None,
    scale: Annotated[
        Literal["small", "paper"], typer.Option("--scale", help="small takes minutes on a CPU; paper needs a GPU.")
    ] = "small",
    affnist: Annotated[
        Path | None, typer.Option("--affnist", help="affNIST's test.mat or test_batches. Default: generate a like set.")
    ] = None,
    overrides: _Overrides = None,
    resume: _Resume = False,
    device: flags.DeviceFlag = "auto",
    threads: flags.ThreadsFlag = None,
) -> None:
    """Run an experiment of the capsule papers and print it beside their figures."""
    from capsserve.errors import needs_extra

    with needs_extra("train", "training"):
        from .experiments import Study, run_experiment
        from .trainer.cluster import join_cluster
        from .trainer.heap import keep_freed_memory

    study = Study(name, scale, out.expanduser(), data, affnist, overrides or [], resume, threads)
    keep_freed_memory()
    with join_cluster(device, threads) as cluster:
        report = run_experiment(study, cluster)
    if cluster.leads:
        print(report)
