"""Write the tables that were found on pages, a line for each of their rows."""

import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import orjson
from PIL import Image

from capsserve.errors import UsageError
from capsserve.reading.model_facts import ModelFacts
from capsserve.reading.options import ReadOptions
from capsserve.review.items import loose_numbers
from capsserve.review.upright import UprightPage

from .entries import Record
from .formats import ROW_GROUP, csv_cell, flat
from .workbook import Cell, Sheet, write_workbook

Pictures = Callable[[Record, list[list[int]]], Sequence[bytes]]  # PNG files of these boxes on a record's page.

PAGE_SIDE = 2000  # At which a page is decoded for the pictures of its cells.
_PICTURE_SIZE = 360, 60
_MOST_PICTURES = 5000  # In one workbook. A spreadsheet program takes long to open more.
_PLAIN_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")  # No spreadsheet runs one as a formula.
_CODE = re.compile(r"0\d")
_PLACE = "source", "page", "table", "row"
_NO_TABLE = {"code": "no_table", "message": "no table was found on the page"}
_IMPLIED = "not_a_number", "ambiguous_value", "low_confidence"  # A line shows these in other ways.


def check_finds_tables(options: ReadOptions, manifest: ModelFacts) -> None:
    if options.template and not any(region.type == "table" for region in options.template.regions):
        raise UsageError("the template has no region of type table: add one, or leave tables or the template out")
    if not options.template and (options.digits != "auto" or options.raw or not manifest.reads_numbers):
        raise UsageError("tables are found by a model that reads numbers, when digits and raw are left out")


def tables_in(record: Record) -> list[Record]:
    return [table for whole in record.get("fields", {}).values() or [record] for table in whole.get("tables") or ()]


def widest(records: Iterable[Record]) -> int:
    return max((len(table["rows"][0]) for record in records for table in tables_in(record)), default=1)


def write_table_rows(
    extension: str, width: int, sure: float, pictures: Pictures, file: Path, records: Iterable[Record]
) -> None:
    """Cells with less confidence than `sure` are doubtful."""
    columns = [f"c{column}" for column in range(1, width + 1)]
    header = [*_PLACE, *columns, "doubtful", "warnings", "error"]
    if extension == ".xlsx":
        write_workbook(file, [Sheet(header, _workbook_rows(records, width, sure, pictures))])
        return
    lines = (
        line
        | dict.fromkeys(columns)
        | {name: cell["text"] for name, cell in zip(columns, cells, strict=False)}
        | {"values": [cell["value"] for cell in cells], "confidences": [cell["confidence"] for cell in cells]}
        for record in records
        for line, cells in _lines(record, sure)
    )
    if extension == ".parquet":
        _write_parquet(file, columns, lines)
        return
    with file.open("wb") as stream:
        if extension == ".jsonl":
            stream.writelines(orjson.dumps({name: line[name] for name in header} | line) + b"\n" for line in lines)
        else:
            rows = ([flat(line[name]) for name in header] for line in lines)
            stream.write(_csv_line(header))
            stream.writelines(map(_csv_line, rows))


def cell_pictures(page: UprightPage, boxes: Sequence[list[int]]) -> list[bytes]:
    def drawn(box: list[int]) -> bytes:
        picture = page.crop(box).convert("L")
        picture.thumbnail(_PICTURE_SIZE, Image.Resampling.BILINEAR)
        picture.quantize(16).save(content := io.BytesIO(), "PNG")
        return content.getvalue()

    return list(map(drawn, boxes))


def _lines(record: Record, sure: float) -> Iterator[tuple[Record, list[Record]]]:
    """A page's own warnings stand in its first line. It has one even with no table, so that nothing goes unsaid."""
    tables = tables_in(record)
    warnings = [
        each
        for each in record["warnings"]
        if each["code"] not in _IMPLIED and not re.match(r"(\S+: )?(all|number \d+): ", each["message"])
    ]
    loose = [number for _, number in loose_numbers(record)] if tables else record.get("numbers") or [record]
    if texts := [number["text"] for number in loose if number.get("text")]:
        warnings.append({"code": "outside_tables", "message": f"these numbers stand in no table: {' '.join(texts)}"})
    line = {
        "source": record["source"],
        "page": record.get("page") or 1,
        "table": None,
        "row": None,
        "doubtful": [],
        "error": record["error"],
    }
    if not tables:
        yield line | {"warnings": [*warnings, *[_NO_TABLE] * (not record["error"])]}, []
    for number, table in enumerate(tables, 1):
        for row, cells in enumerate(table["rows"], 1):
            doubtful = [f"c{column}" for column, cell in enumerate(cells, 1) if cell["confidence"] < sure]
            warnings += [
                notice | {"message": f"c{column}: {notice['message']}"}
                for column, cell in enumerate(cells, 1)
                for notice in cell["warnings"]
                if notice["code"] not in _IMPLIED
            ]
            yield line | {"table": number, "row": row, "doubtful": doubtful, "warnings": warnings}, cells
            warnings = []


def _workbook_rows(records: Iterable[Record], width: int, sure: float, pictures: Pictures) -> Iterator[list[Cell]]:
    left = _MOST_PICTURES
    for record in records:
        tables = tables_in(record)
        words = [cell for table in tables for row in table["rows"] for cell in row if _has(cell, "not_a_number")]
        boxes = [cell["box"] for cell in words[:left]]
        drawn, left = (
            dict(zip(map(id, words), pictures(record, boxes) if boxes else (), strict=False)),
            left - len(boxes),
        )
        codes = [
            [any(_CODE.match(cell["text"]) for cell in column) for column in zip(*table["rows"], strict=True)]
            for table in tables
        ]
        for line, cells in _lines(record, sure):
            own = [
                Cell(
                    cell["text"] if cell["value"] is None or codes[line["table"] - 1][column] else cell["value"],
                    "broken" if _has(cell, "sum_mismatch") else "doubtful" if cell["confidence"] < sure else None,
                    drawn.get(id(cell)),
                )
                for column, cell in enumerate(cells)
            ]
            rest = (flat(line[name]) for name in ("doubtful", "warnings", "error"))
            yield [*(Cell(line[name]) for name in _PLACE), *own, *[Cell(None)] * (width - len(own)), *map(Cell, rest)]


def _has(cell: Record, code: str) -> bool:
    return any(each["code"] == code for each in cell["warnings"])


def _csv_line(texts: Iterable[str]) -> bytes:
    return (",".join(text if _PLAIN_NUMBER.fullmatch(text) else csv_cell(text) for text in texts) + "\r\n").encode()


def _write_parquet(file: Path, columns: Sequence[str], lines: Iterator[Record]) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    notice: Any = pa.struct({"code": pa.string(), "message": pa.string()})
    schema = pa.schema(
        {"source": pa.string(), **dict.fromkeys(_PLACE[1:], pa.int32()), **dict.fromkeys(columns, pa.string())}
        | {"doubtful": pa.list_(pa.string()), "warnings": pa.list_(notice), "error": notice}
        | dict.fromkeys(("values", "confidences"), pa.list_(pa.float64()))
    )
    with file.open("wb") as stream, parquet.ParquetWriter(stream, schema) as table:
        while group := list(islice(lines, ROW_GROUP)):
            table.write_table(pa.Table.from_pylist(group, schema))
