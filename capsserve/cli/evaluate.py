"""`capsserve evaluate`."""

import json
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

import capsserve

from . import flags
from .terminal import printable


def evaluate(
    model: flags.ModelArgument,
    data: Annotated[
        Path | None,
        typer.Option(
            "--data",
            help="A CSV or Excel table of files and texts; a folder of pages, each with a CSV of its cells; IDX "
            "files, an npz file, class subfolders, affNIST or smallNORB. Default: download MNIST.",
        ),
    ] = None,
    test: Annotated[
        Literal["singles", "pairs", "affine"] | None,
        typer.Option("--test", help="Only this test. Default: singles and pairs, as far as the model reads them."),
    ] = None,
    images: Annotated[
        int | None,
        typer.Option("--images", min=1, max=1_000_000, help="Images in each test. Default: one for each test image."),
    ] = None,
    mistakes: Annotated[Path | None, typer.Option("--mistakes", help="Draw the mistakes in this PNG file.")] = None,
    backend: flags.BackendFlag = "auto",
    device: flags.DeviceFlag = "auto",
    threads: flags.ThreadsFlag = None,
    precision: flags.PrecisionFlag = "auto",
    as_json: flags.JsonFlag = False,
    digits: Annotated[
        str | None, typer.Option("--digits", help="How the pictures of a table are read. Default: number.")
    ] = None,
    template: flags.TemplateFlag = None,
    against: Annotated[
        str | None, typer.Option("--against", metavar="MODEL", help="Compare with this model, on a table.")
    ] = None,
    overwrite: flags.OverwriteFlag = False,
) -> None:
    """Measure a model's error on labelled data."""
    from capsserve.drawing.png_file import PngFile
    from capsserve.errors import UsageError
    from capsserve.evaluation import report, trials
    from capsserve.evaluation.datasets import CLOTHES, DIGITS, DataError
    from capsserve.evaluation.label_files import is_label_file
    from capsserve.evaluation.results import run_trial
    from capsserve.evaluation.smallnorb import TOYS
    from capsserve.evaluation.sources import open_source
    from capsserve.evaluation.tables import pages_with_tables
    from capsserve.model import Model

    sheet = PngFile(mistakes, overwrite) if mistakes else None
    if data and is_label_file(data):
        if test:
            raise UsageError("--test makes test sets of single digits: leave it out with a table")
        from .evaluate_numbers import evaluate_numbers

        readers = [capsserve.load(each, backend, device, threads, precision) for each in filter(None, (model, against))]
        evaluate_numbers(readers, data, digits, template, images, sheet, as_json)
        return
    if data and (pages := pages_with_tables(data.expanduser())):
        if test or digits or template or against:
            raise UsageError(
                "pages with tables are read with no option: leave out --test, --digits, --template and --against"
            )
        from .evaluate_tables import evaluate_tables

        evaluate_tables(capsserve.load(model, backend, device, threads, precision), pages[:images], sheet, as_json)
        return
    for flag, given in {"--digits": digits, "--template": template, "--against": against}.items():
        if given:
            raise UsageError(f"{flag} is for the pictures of a table: give --data LABELS.csv, or leave it out")
    loaded = Model(model, backend, device, threads, precision)
    manifest = loaded.manifest
    if not manifest.reads_symbols:
        raise UsageError(
            f"model {manifest.name} does not read single digits: numbers are measured with --data LABELS.csv"
        )
    dataset = {DIGITS: "mnist", CLOTHES: "fashion-mnist", TOYS: "smallnorb"}.get(manifest.labels, "own")
    source = open_source(data, dataset, manifest.input_size, manifest.preparation)
    labelled = source.read("test") or source.read_all()
    for cause in labelled.skipped:
        print(f"warning: left out: {printable(cause)}", file=sys.stderr)

    makers = {"singles": trials.single_trial, "pairs": trials.pair_trial, "affine": trials.affine_trial}
    chosen = [makers[test](labelled, manifest, images)] if test else trials.possible_trials(labelled, manifest, images)
    if not chosen:
        raise DataError(f"model {manifest.name} reads only pairs, and its input has no room to make them of this data")
    results = [run_trial(trial, manifest, loaded.run) for trial in chosen]
    if as_json:
        heading = {"model": manifest.name, "backend": loaded.backend.name, "device": loaded.backend.device}
        print(json.dumps(heading | {"skipped": labelled.skipped, "results": [each.to_dict() for each in results]}))
    else:
        title = printable(f"{manifest.name} on {loaded.backend.name}, {loaded.backend.device}")
        print(title, report.error_table(results), *map(report.confusion_table, results), sep="\n\n")
    if sheet:
        sheet.save(report.mistake_sheet(results))
    if labelled.skipped:
        raise typer.Exit(flags.EXIT_SOME_INPUTS_FAILED)
