"""`capsserve explain`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from . import flags
from .terminal import printable


def explain(
    image: Annotated[Path, typer.Argument(metavar="IMAGE", help="An image file.")],
    out: Annotated[Path, typer.Option("--out", help="The PNG file to draw.")],
    model: flags.ModelFlag = "digits",
    digits: flags.DigitsFlag = "auto",
    template: flags.TemplateFlag = None,
    raw: flags.RawFlag = False,
    backend: flags.BackendFlag = "auto",
    device: flags.DeviceFlag = "auto",
    precision: flags.PrecisionFlag = "auto",
    overwrite: flags.OverwriteFlag = False,
) -> None:
    """Draw the grid and the readings on a page; or for a lone digit, its scores and what its pose dimensions do."""
    from capsserve.drawing.explanation import draw_explanation
    from capsserve.drawing.png_file import PngFile
    from capsserve.drawing.readings import draw_readings
    from capsserve.errors import CapsserveError, UsageError
    from capsserve.images.decode import Decoded
    from capsserve.model import Model
    from capsserve.reading.options import ReadOptions, parse_digits
    from capsserve.reading.template import read_template

    if out.exists() and image.exists() and out.samefile(image):
        raise UsageError(f"--out {out} is the picture itself: choose another name")
    drawing = PngFile(out, overwrite)
    options = ReadOptions(
        parse_digits(digits), raw, pages="first", template=read_template(template) if template else None
    )
    loaded = Model(model, backend, device, precision=precision)
    options.check(loaded.manifest)
    [prediction] = loaded.read([image], options)
    if prediction.error:
        raise CapsserveError(prediction.error.message)
    if options.answers_in_text(loaded.manifest) or prediction.kind in ("number", "page") or prediction.tables:
        drawing.save(draw_readings(Decoded(image, options.limits), prediction, options.template))
        found = (
            f"{len(prediction.parts):,} {'fields' if prediction.fields else 'numbers'}"
            if prediction.parts
            else prediction.text
        )
    else:
        [prediction] = loaded.read([image], replace(options, poses=True, crop=True, symbols_only=True))
        drawing.save(draw_explanation(loaded, prediction))
        found = " ".join(prediction.labels)
    print(printable(f"{image}: {found or 'no digit'}, drawn in {out}"))
