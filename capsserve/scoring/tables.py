"""Write predictions, in their JSON form, as CSV, JSON Lines or Parquet."""

import csv
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from pathlib import Path, PurePath
from typing import Any

import orjson

from capsserve.errors import UsageError, needs_extra

Record = dict[str, Any]  # `Prediction.to_dict()`.
TableWriter = Callable[[Path, Iterable[Record], Sequence[str]], None]

# Apostrophes that were there already get one more, so that taking one off always restores the text.
_FORMULA = re.compile(r"['\s]*[=+\-@\t\r\n]")
_ROW_GROUP = 8192


def table_writer(name: str) -> TableWriter:
    """The writer that a file's extension asks for."""
    writers: dict[str, TableWriter] = {".csv": _write_csv, ".jsonl": _write_json_lines, ".parquet": _write_parquet}
    extension = PurePath(name).suffix.lower()
    if extension not in writers:
        raise UsageError(f"--out is {name}: end it in one of {', '.join(writers)}")
    if extension == ".parquet":
        with needs_extra("parquet", "Parquet output"):
            import pyarrow.parquet  # noqa: F401 - so that the lack shows before the work, not after it.
    return writers[extension]


def _write_csv(file: Path, records: Iterable[Record], labels: Sequence[str]) -> None:
    no_scores = [None] * len(labels)
    with file.open("w", encoding="utf-8", newline="") as stream:
        table = csv.writer(stream)
        scores = [f"score_{label}" for label in labels]
        table.writerow(["source", "digits", "labels", "boxes", "confidence", *scores, "warnings", "error"])
        table.writerows(
            [
                _defused(record["source"]),
                " ".join(map(str, record["digits"])),
                _defused(" ".join(record["labels"])),
                " | ".join(" ".join(map(str, box)) for box in record["boxes"]),
                record["confidence"],
                *(record["scores"] or no_scores),
                " | ".join(map(_notice, record["warnings"])),
                _notice(record["error"]) if record["error"] else None,
            ]
            for record in records
        )


def _defused(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def _notice(notice: dict[str, str]) -> str:
    return f"{notice['code']}: {notice['message']}"


def _write_json_lines(file: Path, records: Iterable[Record], _labels: Sequence[str]) -> None:
    with file.open("wb") as stream:
        stream.writelines(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE) for record in records)


def _write_parquet(file: Path, records: Iterable[Record], _labels: Sequence[str]) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    notice = pa.struct({"code": pa.string(), "message": pa.string()})
    schema = pa.schema(
        {
            "source": pa.string(),
            "digits": pa.list_(pa.int32()),
            "labels": pa.list_(pa.string()),
            "boxes": pa.list_(pa.list_(pa.int32())),
            "confidence": pa.float64(),
            "scores": pa.list_(pa.float64()),
            "warnings": pa.list_(notice),
            "error": notice,
        }
    )
    remaining = iter(records)
    with file.open("wb") as stream, parquet.ParquetWriter(stream, schema) as table:
        while group := list(islice(remaining, _ROW_GROUP)):
            table.write_table(pa.Table.from_pylist(group, schema))
