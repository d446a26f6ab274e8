"""`capsserve predict`."""

import sys
from itertools import chain
from typing import Annotated

import typer

import capsserve

from . import flags

_PRINT_EVERY = 64  # Pictures, so that a long list shows its answers as they come.


def predict(
    images: Annotated[list[str], typer.Argument(metavar="IMAGE...", help="Image files; - reads standard input.")],
    model: flags.ModelFlag = "digits",
    digits: flags.DigitsFlag = "auto",
    template: flags.TemplateFlag = None,
    pages: flags.PagesFlag = "auto",
    raw: flags.RawFlag = False,
    min_confidence: flags.MinConfidenceFlag = None,
    poses: Annotated[bool, typer.Option("--poses", help="Add each class's pose to the JSON.")] = False,
    reconstructions: Annotated[bool, typer.Option("--reconstructions", help="Add each digit, redrawn.")] = False,
    crop: Annotated[bool, typer.Option("--crop", help="Add what the model saw to the JSON.")] = False,
    uncertainty: Annotated[bool, typer.Option("--uncertainty", help="Add the spread over stored draws.")] = False,
    backend: flags.BackendFlag = "auto",
    device: flags.DeviceFlag = "auto",
    threads: flags.ThreadsFlag = None,
    precision: flags.PrecisionFlag = "auto",
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object per line.")] = False,
) -> None:
    """Read the numbers in pictures and PDFs."""
    from capsserve.images.settings import Limits
    from capsserve.reading.options import parse_digits, parse_pages
    from capsserve.reading.template import read_template

    from .answers import print_predictions

    mode, regions = parse_digits(digits), read_template(template).to_json() if template else None
    loaded = capsserve.load(model, backend, device, threads, precision)

    def read(names: list[str]) -> list[capsserve.Prediction]:
        pictures = (sys.stdin.buffer.read(Limits().max_bytes + 1) if name == "-" else name for name in names)
        return loaded.predict(
            pictures,
            mode,
            raw=raw,
            template=regions,
            min_confidence=min_confidence,
            pages=parse_pages(pages),
            poses=poses,
            reconstructions=reconstructions,
            crop=crop,
            uncertainty=uncertainty,
        )

    groups = (read(images[start : start + _PRINT_EVERY]) for start in range(0, len(images), _PRINT_EVERY))
    if not print_predictions(chain.from_iterable(groups), as_json or poses or reconstructions or crop or uncertainty):
        raise typer.Exit(flags.EXIT_SOME_INPUTS_FAILED)
