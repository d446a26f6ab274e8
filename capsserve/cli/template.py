"""`capsserve template`."""

import json
import os
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from . import flags
from .terminal import printable


def template(
    form: Annotated[Path, typer.Argument(metavar="FORM", help="A straight scan of the form, blank or filled in.")],
    out: Annotated[Path, typer.Option("--out", help="The template to write, a new JSON file.")],
    preview: Annotated[
        Path | None, typer.Option("--preview", help="A PNG file that names each region. Default: beside the template.")
    ] = None,
    empty_only: Annotated[
        bool, typer.Option("--empty-only", help="Leave out the boxes that already hold print or writing.")
    ] = False,
    tables: Annotated[
        bool, typer.Option("--tables", help="Give each table one region, and not one for each of its cells.")
    ] = False,
    overwrite: flags.OverwriteFlag = False,
) -> None:
    """Find the boxes, combs, table cells, lines and check boxes on a form, and write a template of them."""
    from capsserve.atomic import write_atomically
    from capsserve.drawing.png_file import PngFile
    from capsserve.drawing.regions import draw_regions
    from capsserve.errors import CapsserveError, UsageError
    from capsserve.images.decode import Decoded
    from capsserve.images.notices import PictureError
    from capsserve.images.settings import Limits
    from capsserve.model import find_writing
    from capsserve.reading.printed_fields import as_regions, find_fields
    from capsserve.reading.template import MAX_REGIONS

    preview = preview or out.parent / f"{out.stem}-preview.png"
    if out.resolve() == form.resolve():
        raise UsageError(f"--out {out} is the form itself: choose another name")
    if out.exists() and not overwrite:
        raise CapsserveError(f"{out} already exists, and may hold your edits: choose another name, or add --overwrite")
    if preview.resolve() in (form.resolve(), out.resolve()):
        raise UsageError(f"--preview {preview} would replace the form or its template: choose another name")
    drawing = PngFile(preview, overwrite)
    try:
        picture = Decoded(form, Limits())
        fields = [field for field in find_fields(picture, find_writing, tables) if field.empty or not empty_only]
    except PictureError as error:
        raise CapsserveError(error.about(str(form)).message) from None
    if not fields:
        raise CapsserveError(
            f"{form} shows no {'empty ' * empty_only}box, comb or line to write on: give a straight scan"
        )
    if len(fields) > MAX_REGIONS:
        raise CapsserveError(
            f"{form} has {len(fields):,} boxes, and a template holds {MAX_REGIONS:,}: try --tables or --empty-only"
        )

    regions = as_regions(fields)
    drawing.save(draw_regions(picture, regions, [field.is_wanted for field in fields]))
    out.parent.mkdir(parents=True, exist_ok=True)
    reference = Path(os.path.relpath(form.resolve(), out.parent.resolve())).as_posix()
    # One region to a line, so that it is easy to rename or delete.
    listed = ",\n".join(f"    {json.dumps(region.to_json())}" for region in regions)
    head = f'  "reference": {json.dumps(reference)},\n  "page_size": {list(picture.region[2:])},\n'
    write_atomically(out, f'{{\n{head}  "regions": [\n{listed}\n  ]\n}}\n'.encode())
    kinds = Counter(field.type or ("comb" if field.cells > 1 else "") for field in fields)
    grey = sum(not field.is_wanted for field in fields)
    print(
        f"regions: {len(fields)}, of which combs: {kinds['comb']}, check boxes: {kinds['checkbox']}, "
        f"tables: {kinds['table']}; holding print or words, grey in the preview: {grey}"
    )
    print(printable(f"wrote {out} and {preview}: rename the regions that you want, and delete the others"))
