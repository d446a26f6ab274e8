"""Write predictions, in their JSON form, as CSV, JSON Lines, Parquet or an Excel workbook."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from functools import partial
from itertools import islice
from operator import methodcaller
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import orjson

from capsserve.errors import UsageError, needs_extra
from capsserve.images.notices import SURE
from capsserve.reading.options import ReadOptions, is_line_mode
from capsserve.reading.template import Region

from .entries import Record

TableWriter = Callable[[Path, Iterable[Record]], None]

LEFT_OUT = ("small_writing", "not_a_number")  # Warnings that a page may hold numbers beside those that were read.
_EXTENSIONS = (".csv", ".jsonl", ".parquet", ".xlsx")
_VALUED = "integer", "decimal", "date", "checkbox"
ROW_GROUP = 2048
# Apostrophes that were there already get one more, so that taking one off always restores the text.
_FORMULA = re.compile(r"['\s]*[=+\-@\t\r\n]")
# Spreadsheets may split at semicolons and tabs too, which `csv` leaves unquoted: what follows could be a formula.
_NEEDS_QUOTES = re.compile(r'[,;\t"\r\n]')


class _Column(NamedTuple):
    name: str
    cell: Callable[[Record], Any]
    field: str | None = None  # The one whose answer it shows.


def table_format(name: str) -> str:
    extension = PurePath(name).suffix.lower()
    if extension not in _EXTENSIONS:
        raise UsageError(f"--out is {name}: end it in one of {', '.join(_EXTENSIONS)}")
    if extension == ".parquet":
        with needs_extra("parquet", "Parquet output"):
            import pyarrow.parquet  # noqa: F401 - so that the lack shows before the work, not after it.
    return extension


def table_writer(extension: str, labels: Sequence[str], options: ReadOptions, paged: bool = False) -> TableWriter:
    """A `paged` table has the column `page`."""
    if extension == ".jsonl":
        return _write_json_lines
    regions = options.template.regions if options.template else ()
    if extension == ".parquet":
        schema = _parquet_schema(regions, paged)
        _refuse_repeats(schema.names)
        return partial(_write_parquet, schema, _field_columns(regions))
    columns = _form_columns(regions) if regions else _picture_columns(labels, options)
    columns[1:1] = _keys("page") * paged
    _refuse_repeats(column.name for column in columns)
    if extension == ".csv":
        return partial(_write_csv, columns)
    return partial(_write_xlsx, columns, doubtful_below(options))


def doubtful_below(options: ReadOptions) -> float:
    """The confidence under which a workbook marks an answer, and a report asks for its review."""
    return SURE if options.min_confidence is None else options.min_confidence


def _refuse_repeats(names: Iterable[str]) -> None:
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise UsageError(f"the table would have two columns named {name!r}: rename that region, or write .jsonl")


def _write_json_lines(file: Path, records: Iterable[Record]) -> None:
    with file.open("wb") as stream:
        stream.writelines(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE) for record in records)


def _picture_columns(labels: Sequence[str], options: ReadOptions) -> list[_Column]:
    of_rows = ["digit_confidences"] if is_line_mode(options.digits) else []
    return [
        *_keys("source", "kind", "text", "digits", "labels", *of_rows, "boxes", "confidence"),
        *(_Column(f"score_{label}", partial(_score, index)) for index, label in enumerate(labels)),
        *_keys("warnings", "error"),
    ]


def _field_columns(regions: Sequence[Region]) -> list[_Column]:
    """Each field as it is written, and beside it the value of a typed one."""
    columns = []
    for region in regions:
        columns.append(_Column(region.name, partial(_of_field, region.name, "text"), region.name))
        if region.type in _VALUED:
            columns.append(_Column(f"{region.name}_value", partial(_value, region), region.name))
    return columns


def _form_columns(regions: Sequence[Region]) -> list[_Column]:
    details = [(region.name, key) for region in regions for key in ("confidence", "digits")]
    return [
        *_keys("source"),
        *_field_columns(regions),
        *_keys("confidence"),
        *(_Column(f"{name}_{key}", partial(_of_field, name, key)) for name, key in details),
        *_keys("warnings", "error"),
    ]


def _keys(*keys: str) -> list[_Column]:
    return [_Column(key, methodcaller("get", key)) for key in keys]


def _score(index: int, record: Record) -> float | None:
    return record["scores"][index] if record["scores"] else None


def _of_field(name: str, key: str, record: Record) -> Any:
    return record["fields"][name].get(key) if "fields" in record else None


def _value(region: Region, record: Record) -> Any:
    value = _of_field(region.name, "value", record)
    return date.fromisoformat(value) if value and region.type == "date" else value


def _write_xlsx(columns: list[_Column], sure: float, file: Path, records: Iterable[Record]) -> None:
    from .workbook import Cell, Sheet, write_workbook

    def cell(column: _Column, record: Record) -> Cell:
        value, answer = column.cell(record), record.get("fields", {}).get(column.field, record)
        is_answer = column.field is not None or column.name in ("text", "labels")
        doubtful = is_answer and any((each["confidence"] or 0) < sure for each in answer.get("numbers") or [answer])
        doubtful |= is_answer and any(warning["code"] in LEFT_OUT for warning in answer["warnings"])
        is_broken = column.field is not None and any(
            warning["code"] == "sum_mismatch" for warning in answer["warnings"]
        )
        return Cell(
            flat(value) if isinstance(value, list | dict) else value,
            "broken" if is_broken else "doubtful" if doubtful else None,
        )

    rows = ([cell(column, record) for column in columns] for record in records)
    write_workbook(file, [Sheet([column.name for column in columns], rows)])


def _write_csv(columns: list[_Column], file: Path, records: Iterable[Record]) -> None:
    with file.open("w", encoding="utf-8", newline="") as stream:
        stream.write(_csv_line(column.name for column in columns))
        stream.writelines(_csv_line([column.cell(record) for column in columns]) for record in records)


def _csv_line(values: Iterable[Any]) -> str:
    return (
        ",".join([repr(value) if isinstance(value, int | float) else csv_cell(flat(value)) for value in values])
        + "\r\n"
    )


def flat(value: Any) -> str:
    if isinstance(value, list):
        return (" | " if value and isinstance(value[0], list | dict) else " ").join(map(flat, value))
    if isinstance(value, dict):
        return f"{value['code']}: {value['message']}"
    return "" if value is None else str(value)


def csv_cell(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    text = f"'{text}" if _FORMULA.match(text) else text
    return '"{}"'.format(text.replace('"', '""')) if _NEEDS_QUOTES.search(text) else text


def _parquet_schema(regions: Sequence[Region], paged: bool) -> Any:
    import pyarrow as pa

    notice = pa.struct({"code": pa.string(), "message": pa.string()})
    source, confidence = [("source", pa.string()), *[("page", pa.int32())] * paged], ("confidence", pa.float64())
    notices = [("warnings", pa.list_(notice)), ("error", notice)]
    answer = [
        ("kind", pa.string()),
        ("text", pa.string()),
        ("digits", pa.list_(pa.int32())),
        ("labels", pa.list_(pa.string())),
        ("digit_confidences", pa.list_(pa.float64())),
        ("boxes", pa.list_(pa.list_(pa.int32()))),
        confidence,
        ("scores", pa.list_(pa.float64())),
        *notices,
    ]
    box = "box", pa.list_(pa.int32())
    cell = pa.struct([("text", pa.string()), ("value", pa.float64()), ("confidence", pa.float64()), box, notices[0]])
    table = pa.struct([box, ("rows", pa.list_(pa.list_(cell)))])
    of_a_page = [("numbers", pa.list_(pa.struct([box, *answer]))), ("tables", pa.list_(table))]
    if not regions:
        return pa.schema([*source, *answer, *of_a_page])
    values = {"integer": pa.int64(), "decimal": pa.float64(), "checkbox": pa.bool_()}
    details = {
        region.name: pa.struct(
            [box, *answer, ("value", values.get(region.type or "", pa.string())), *of_a_page * (region.type == "table")]
        )
        for region in regions
    }
    fields = []
    for region in regions:
        fields.append((region.name, pa.string()))
        if region.type in _VALUED:
            fields.append((f"{region.name}_value", pa.date32() if region.type == "date" else values[region.type or ""]))
    return pa.schema([*source, *fields, confidence, ("fields", pa.struct(details)), *notices])


def _write_parquet(schema: Any, fields: list[_Column], file: Path, records: Iterable[Record]) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    rows = (record | {column.name: column.cell(record) for column in fields} for record in records)
    with file.open("wb") as stream, parquet.ParquetWriter(stream, schema) as table:
        while group := list(islice(rows, ROW_GROUP)):
            table.write_table(pa.Table.from_pylist(group, schema))
