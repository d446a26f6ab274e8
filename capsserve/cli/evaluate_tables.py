"""`capsserve evaluate` on a folder of pages, each with a CSV file of its cells."""

import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import typer
from PIL import Image

from capsserve.drawing.png_file import PngFile
from capsserve.drawing.tiles import Tile, tile_sheet
from capsserve.evaluation.tables import TableResult, measure_tables
from capsserve.images.decode import Decoded
from capsserve.images.settings import Limits
from capsserve.recognizer import Recognizer
from capsserve.review.upright import UprightPage

from . import flags
from .terminal import printable, table

_MEASURES = {
    "numbers_right": "numbers that are right, as written and in their place",
    "cells_right": "all cells that are right",
    "numbers_sure": "numbers at 0.9 or more",
    "empty_and_sure": "empty cells that are read as empty at 0.9 or more",
    "wrong_and_sure": "cells that are wrong at 0.9 or more",
}


def evaluate_tables(model: Recognizer, pages: Sequence[Path], mistakes: PngFile | None, as_json: bool) -> None:
    result = measure_tables(model, pages)
    for cause in result.skipped:
        print(f"warning: left out: {printable(cause)}", file=sys.stderr)
    if as_json:
        about = {"model": model.name, "backend": model.backend, "device": model.device, "skipped": result.skipped}
        print(json.dumps(about | {"results": [result.to_dict()]}))
    else:
        rows = [
            [_MEASURES[name], f"{count:,} of {total:,}", f"{count / total:.1%}"]
            for name, (count, total) in result.shares().items()
            if total
        ]
        heading = printable(
            f"{model.name} on {model.backend}, {model.device}; {len(pages) - len(result.skipped):,} pages"
        )
        print(heading, table(["measure", "count", "share"], rows), sep="\n\n")
    if mistakes:
        heading = f"{len(result.mistakes):,} of {len(result.readings):,} cells wrong; the most confident first"
        mistakes.save(tile_sheet(heading, _tiles(result, pages[0].parent)))
    if result.skipped:
        raise typer.Exit(flags.EXIT_SOME_INPUTS_FAILED)


def _tiles(result: TableResult, folder: Path) -> Iterator[Tile]:
    for page, row, column, truth, cell in result.mistakes:
        picture: Image.Image | None = None
        if cell.box:
            picture = UprightPage.of(Decoded(folder / page, Limits()), {}, 1600).crop(cell.box, 0.3, 0.2)
        yield Tile(
            picture,
            (
                f"{page}, row {row}, column {column}",
                f"is {truth or 'empty'}",
                f"read {cell.text or 'empty'} at {cell.confidence:.2f}",
            ),
        )
