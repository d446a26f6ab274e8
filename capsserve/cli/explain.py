"""`capsserve explain`."""

from pathlib import Path
from typing import Annotated

import typer

from . import flags
from .terminal import printable


def explain(
    image: Annotated[Path, typer.Argument(metavar="IMAGE", help="An image file.")],
    out: Annotated[Path, typer.Option("--out", help="The PNG file to draw.")],
    model: flags.ModelFlag = "digits",
    digits: Annotated[str, typer.Option("--digits", help="How many digits it holds: auto, 1 or 2.")] = "auto",
    raw: flags.RawFlag = False,
    backend: flags.BackendFlag = "auto",
    device: flags.DeviceFlag = "auto",
    precision: flags.PrecisionFlag = "auto",
    overwrite: flags.OverwriteFlag = False,
) -> None:
    """Draw what the model saw in a picture, its scores, each digit alone and what the pose dimensions do."""
    from capsserve.drawing.explanation import draw_explanation
    from capsserve.drawing.png_file import PngFile
    from capsserve.errors import CapsserveError, UsageError
    from capsserve.model import Model
    from capsserve.reading.options import ReadOptions, parse_digits

    if out.exists() and image.exists() and out.samefile(image):
        raise UsageError(f"--out {out} is the picture itself: choose another name")
    drawing = PngFile(out, overwrite)
    options = ReadOptions(parse_digits(digits), raw, poses=True, crop=True, pages="first", symbols_only=True)
    loaded = Model(model, backend, device, precision=precision)
    if options.reads_lines(loaded.manifest):
        raise UsageError("explain draws one digit or an overlapping pair, not a row: crop the picture to one")
    options.check(loaded.manifest)
    [prediction] = loaded.read([image], options)
    if prediction.error:
        raise CapsserveError(prediction.error.message)
    drawing.save(draw_explanation(loaded, prediction))
    print(printable(f"{image}: {' '.join(prediction.labels) or 'no digit'}, drawn in {out}"))
