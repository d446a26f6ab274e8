"""`capsserve predict`."""

import json
import sys
from typing import TYPE_CHECKING, Annotated

import typer

import capsserve

from . import flags
from .terminal import printable

if TYPE_CHECKING:
    from capsserve.prediction import Prediction

_PRINT_EVERY = 64  # Pictures, so that a long list shows its answers as they come.


def predict(
    images: Annotated[list[str], typer.Argument(metavar="IMAGE...", help="Image files; - reads standard input.")],
    model: flags.ModelFlag = "digits",
    digits: flags.DigitsFlag = "auto",
    template: flags.TemplateFlag = None,
    pages: flags.PagesFlag = "first",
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
    """Read the digits in pictures."""
    from capsserve.images.notices import unread_pages
    from capsserve.images.settings import Limits
    from capsserve.reading.options import parse_digits
    from capsserve.reading.template import read_template

    mode, regions = parse_digits(digits), read_template(template).model_dump() if template else None
    extras = {"poses": poses, "reconstructions": reconstructions, "crop": crop, "uncertainty": uncertainty}
    loaded = capsserve.load(model, backend, device, threads, precision)
    as_json = as_json or any(extras.values())
    failed, unread = False, 0
    for start in range(0, len(images), _PRINT_EVERY):
        names = images[start : start + _PRINT_EVERY]
        pictures = (sys.stdin.buffer.read(Limits().max_bytes + 1) if name == "-" else name for name in names)
        for prediction in loaded.predict(
            pictures, mode, raw=raw, template=regions, min_confidence=min_confidence, pages=pages, **extras
        ):
            failed |= prediction.error is not None
            unread += sum(unread_pages(warning.code, warning.message) for warning in prediction.warnings)
            if as_json:
                print(json.dumps(prediction.to_dict()))
            elif prediction.error:
                print(f"error: {printable(prediction.error.message)}{_on_page(prediction)}", file=sys.stderr)
            else:
                print(printable(_describe(prediction)))
    if unread:
        print(f"warning: pages not read: {unread:,}; add --pages all to read them", file=sys.stderr)
    if failed:
        raise typer.Exit(flags.EXIT_SOME_INPUTS_FAILED)


def _describe(prediction: "Prediction") -> str:
    fields = [f"{name}={field.text or ''}" for name, field in (prediction.fields or {}).items()]
    answer = prediction.text or " ".join(fields or prediction.labels) or "no digit"
    notes = [f"confidence {prediction.confidence:.3f}", *(warning.message for warning in prediction.warnings)]
    return f"{prediction.source or '-'}{_on_page(prediction)}: {answer} ({'; '.join(notes)})"


def _on_page(prediction: "Prediction") -> str:
    return f" (page {prediction.page})" if prediction.page else ""
