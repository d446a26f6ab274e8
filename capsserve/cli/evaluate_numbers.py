"""`capsserve evaluate` on a table of written numbers or forms."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

import typer

from capsserve.drawing.png_file import PngFile
from capsserve.evaluation.label_files import read_label_table
from capsserve.evaluation.number_report import number_sheet, number_tables
from capsserve.evaluation.numbers import measure
from capsserve.reading.options import parse_digits
from capsserve.reading.template import read_template
from capsserve.recognizer import Recognizer

from . import flags
from .terminal import printable


def evaluate_numbers(
    models: Sequence[Recognizer],
    data: Path,
    digits: str | None,
    template_file: Path | None,
    count: int | None,
    mistakes: PngFile | None,
    as_json: bool,
) -> None:
    """The first model is measured against the second, if there is one."""
    template = read_template(template_file) if template_file else None
    mode = parse_digits(digits or ("auto" if template else "number"))
    table = read_label_table(data, template.number_names if template else ())
    labels = table.labels
    if count and count < len(labels):
        labels = [labels[index * len(labels) // count] for index in range(count)]
    results, unread = measure(models, str(data), labels, mode, template)
    skipped = [*table.skipped, *unread]
    for warning in [*table.notes, *(f"left out: {cause}" for cause in skipped)]:
        print(f"warning: {printable(warning)}", file=sys.stderr)
    model, result = models[0], results[0]
    if as_json:
        report = {"model": model.name, "backend": model.backend, "device": model.device}
        against = {}
        if len(models) > 1:
            changes = result.changes_from(results[1])._asdict()
            against = {"against": {"model": models[1].name, "results": [results[1].to_dict()], **changes}}
        print(json.dumps(report | {"skipped": skipped, "notes": table.notes, "results": [result.to_dict()]} | against))
    else:
        heading = printable(f"{model.name} on {model.backend}, {model.device}")
        print(heading, number_tables([each.name for each in models], results), sep="\n\n")
    if mistakes:
        mistakes.save(number_sheet(result, template))
    if skipped:
        raise typer.Exit(flags.EXIT_SOME_INPUTS_FAILED)
