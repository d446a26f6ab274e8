"""`capsserve score`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from capsserve.errors import CapsserveError

from . import flags
from .terminal import printable

_EXIT_INTERRUPTED = 130


def score(
    folder: Annotated[
        str,
        typer.Argument(metavar="PATH", help="A folder, a file or an s3:// prefix; - reads paths from standard input."),
    ],
    out: Annotated[
        str, typer.Option("--out", help="The result: a .csv, .xlsx, .jsonl or .parquet file, here or on S3.")
    ],
    model: flags.ModelFlag = "digits",
    digits: flags.DigitsFlag = "auto",
    template: flags.TemplateFlag = None,
    pages: Annotated[
        str, typer.Option("--pages", help="first reads only that page of a TIFF; all numbers lone pages too.")
    ] = "auto",
    raw: flags.RawFlag = False,
    min_confidence: flags.MinConfidenceFlag = None,
    report: Annotated[str | None, typer.Option("--report", help="Also write an HTML page to this file.")] = None,
    tables: Annotated[
        bool, typer.Option("--tables", help="Write a line for each row of each table that is found.")
    ] = False,
    corrections: Annotated[
        Path | None,
        typer.Option("--corrections", metavar="FILE", help="Put the table that a report saved into the result."),
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Keep the rows already scored and add the rest.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Discard an earlier result and start again.")] = False,
    runner: Annotated[str, typer.Option("--runner", help="local or ray.")] = "local",
    address: Annotated[
        str | None, typer.Option("--address", help="A Ray cluster: HOST:PORT or auto. Default: start Ray here.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option("--workers", min=1, help="Decoding processes, or Ray actors. Default: one per core.")
    ] = None,
    backend: flags.BackendFlag = "auto",
    device: flags.DeviceFlag = "auto",
    threads: flags.ThreadsFlag = None,
    precision: flags.PrecisionFlag = "auto",
    as_json: Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")] = False,
) -> None:
    """Read every picture in a folder into a spreadsheet: a row for each page, or for each row of its tables."""
    try:
        from capsserve.reading.options import ReadOptions, parse_digits, parse_pages
        from capsserve.reading.template import read_template
        from capsserve.scoring.job import RESUME_LATER, Job
        from capsserve.scoring.runners import open_runner
        from capsserve.scoring.scorer import Compute

        regions = read_template(template) if template else None
        options = ReadOptions(parse_digits(digits), raw, min_confidence, template=regions, pages=parse_pages(pages))
        job = Job(folder, out, report, resume=resume, overwrite=overwrite, tables=tables, corrections=corrections)
        compute = Compute(backend, device, threads, workers, precision)
        summary = job.run(open_runner(runner, address, model, compute), options)
    except KeyboardInterrupt:
        print("interrupted: what was scored is kept; run again with --resume to finish", file=sys.stderr)
        raise typer.Exit(_EXIT_INTERRUPTED) from None
    if summary.unread_pages:
        print(f"warning: {summary.unread_line}", file=sys.stderr)
    if summary.outdated:
        kept = "were prepared by another release, and are kept because their pictures cannot be read again"
        print(f"warning: {summary.outdated:,} rows {kept}", file=sys.stderr)
    if as_json:
        print(json.dumps(summary.to_dict()))
    else:
        for line in [*summary.lines(), f"wrote {out} and {report}" if report else f"wrote {out}"]:
            print(printable(line))
    if summary.storage_errors:
        raise CapsserveError(f"{summary.storage_errors:,} pictures could not be read from S3; {RESUME_LATER}")
    if summary.failed:
        raise typer.Exit(flags.EXIT_SOME_INPUTS_FAILED)
