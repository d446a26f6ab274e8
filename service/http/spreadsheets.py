"""Answers as a spreadsheet: what `score` would write, and `/v1/workbook`, for cells that a page has corrected."""

import base64
import io
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Annotated

from PIL import Image
from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictFloat, StrictStr

from capsserve.bundle.manifest import Manifest
from capsserve.errors import UsageError
from capsserve.images.decode import Decoded
from capsserve.images.notices import PictureError
from capsserve.prediction import Prediction
from capsserve.reading.options import ReadOptions
from capsserve.reading.sources import Source
from capsserve.review.items import Record
from capsserve.review.upright import UprightPage
from capsserve.scoring import workbook
from capsserve.scoring.formats import doubtful_below, table_writer
from capsserve.scoring.table_rows import PAGE_SIDE, cell_pictures, check_finds_tables, widest, write_table_rows

from ..inference.decoding import is_from_pdf
from ..inference.registry import Registry
from ..protocol.parameters import JSON_GROWTH, parse_json, validate
from .asgi import Request, Response

MEDIA_TYPES = {"csv": "text/csv", "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"}
_MOST_CELLS, _MOST_COLUMNS, _LARGEST_PICTURE = 1_000_000, 16_384, 1024


class WorkbookCell(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    value: StrictBool | StrictFloat | StrictStr | None = None
    is_date: bool = Field(False, description="Whether the value is an ISO date.")
    mark: workbook.Mark | None = None
    picture: str | None = Field(None, description="A PNG or JPEG file in base64, to show in the cell.")


class WorkbookSheet(BaseModel):
    header: Annotated[list[str], Field(min_length=1, max_length=_MOST_COLUMNS, fail_fast=True)]
    rows: list[
        Annotated[
            list[WorkbookCell | StrictBool | StrictFloat | StrictStr | None],
            Field(max_length=_MOST_COLUMNS, fail_fast=True),
        ]
    ] = Field(fail_fast=True)


class Workbook(BaseModel):
    """Cells to be written as they are. A bare value stands for a cell that has nothing else."""

    sheets: list[WorkbookSheet] = Field(min_length=1, max_length=10, fail_fast=True)


def check_spreadsheet(kind: str, tables: bool, manifest: Manifest, options: ReadOptions) -> None:
    """Refuse before anything is read."""
    if tables:
        check_finds_tables(options, manifest)
    else:
        table_writer(f".{kind}", manifest.labels, options, paged=False)


def as_spreadsheet(
    kind: str,
    tables: bool,
    manifest: Manifest,
    options: ReadOptions,
    sources: Sequence[Source],
    predictions: Sequence[Prediction],
) -> Response:
    """`sources` are the pages of the predictions."""
    records = [page.to_dict() for each in predictions for page in each.pages or [each]]
    for record, source in zip(records, sources, strict=True):
        record |= {"source": record["source"] or ""} | (
            {"page": 1} if "page" not in record and is_from_pdf(source) else {}
        )
    source_of = dict(zip(map(id, records), sources, strict=True))

    def pictures(record: Record, boxes: list[list[int]]) -> list[bytes]:
        with suppress(PictureError):
            return cell_pictures(
                UprightPage.of(Decoded(source_of[id(record)].opened(), options.limits), record, PAGE_SIDE), boxes
            )
        return []

    if tables:
        return _download(
            kind,
            lambda file: write_table_rows(
                f".{kind}", widest(records), doubtful_below(options), pictures, file, records
            ),
        )
    write = table_writer(f".{kind}", manifest.labels, options, paged=any("page" in each for each in records))
    return _download(kind, lambda file: write(file, records))


async def write_workbook(request: Request, models: Registry) -> Response:
    request.call.accept()
    body = await request.body()

    def written() -> Response:
        sheets = validate(Workbook, parse_json(body, _MOST_CELLS, _MOST_CELLS // 2)).sheets
        typed = [workbook.Sheet(sheet.header, [list(map(_cell, row)) for row in sheet.rows]) for sheet in sheets]
        return _download("xlsx", lambda file: workbook.write_workbook(file, typed))

    return await request.while_connected(request.offload.run(written, 4 * JSON_GROWTH * len(body)))


def _cell(given: WorkbookCell | bool | float | str | None) -> workbook.Cell:
    if not isinstance(given, WorkbookCell):
        return workbook.Cell(given)
    try:
        picture = base64.b64decode(given.picture, validate=True) if given.picture else None
        if picture and max(Image.open(io.BytesIO(picture), formats=["PNG", "JPEG"]).size) > _LARGEST_PICTURE:
            raise ValueError(f"a picture is larger than {_LARGEST_PICTURE} pixels")
        return workbook.Cell(
            date.fromisoformat(str(given.value)) if given.is_date else given.value, given.mark, picture
        )
    except (ValueError, OSError, Image.DecompressionBombError) as error:
        raise UsageError(f"a cell cannot be written: {error}") from None


def _download(kind: str, write: Callable[[Path], None]) -> Response:
    with tempfile.TemporaryDirectory(prefix="capsserve-") as folder:
        write(file := Path(folder, "result"))
        content = file.read_bytes()
    media_type = MEDIA_TYPES[kind] + "; charset=utf-8" * (kind == "csv")
    return Response(content, 200, media_type, {"content-disposition": f'attachment; filename="result.{kind}"'})
