"""The progress file: an SQLite database beside the result, with the run's settings and every finished row.

It is the only state of a run. SQLite's transactions carry it through a kill or a full disk, its lock keeps a second
run out, and it sorts the rows without holding them in memory.
"""

import json
import os
import sqlite3
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from capsserve.errors import CapsserveError
from capsserve.review.corrections import Correction

from . import s3
from .destination import Destination
from .entries import Entry, Record, ResultRow, file_and_page

FORMAT_VERSION = 1
SUFFIX = ".progress"

# Paths are blobs because file names need not be valid UTF-8.
_SCHEMA = (
    "DROP TABLE IF EXISTS run",
    "DROP TABLE IF EXISTS rows",
    "DROP TABLE IF EXISTS outdated",
    "DROP TABLE IF EXISTS arrived",
    "DROP TABLE IF EXISTS corrections",
    "CREATE TABLE run (settings TEXT NOT NULL, finished INTEGER NOT NULL)",
    "CREATE TABLE rows (path BLOB PRIMARY KEY, size INTEGER, modified INTEGER, error_code TEXT, prediction BLOB)",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
# Rows from another preparation. Each stays until its picture has been read again. Release 1's files lack the table.
_OUTDATED_SCHEMA = "CREATE TABLE IF NOT EXISTS outdated (path BLOB PRIMARY KEY) WITHOUT ROWID"
# What resumed runs have listed for the first time since a table was written. Some may be renamed files.
_ARRIVED_SCHEMA = "CREATE TABLE IF NOT EXISTS arrived (path BLOB PRIMARY KEY) WITHOUT ROWID"
# The checksums of the results and reports that a run may replace. Release 2's files lack the table.
_WRITTEN_SCHEMA = "CREATE TABLE IF NOT EXISTS written (location BLOB, sha256 TEXT)"
# What a person has typed. It holds for as long as its file is the one that they saw. Release 2's files lack the table.
_CORRECTIONS_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS corrections (path BLOB, field TEXT, box TEXT, text TEXT, size INTEGER, "
    "modified INTEGER, PRIMARY KEY (path, field, box))"
)
# Every run makes this table anew, so it is no part of the format.
_LISTING_SCHEMA = (
    "DROP TABLE IF EXISTS listed",
    "CREATE TABLE listed (path BLOB PRIMARY KEY, source TEXT, size INTEGER, modified INTEGER, problem TEXT,"
    " error_code TEXT) WITHOUT ROWID",
)
# Failures that may pass, failures of files that are gone, and rows of files that have changed or lost those pages.
_FORGET_STALE_ROWS = """
    DELETE FROM rows
    WHERE error_code IN ('unreadable_file', 'file_not_found', 'decoder_crashed')
       OR (error_code IS NOT NULL AND path NOT IN (SELECT path FROM listed))
       OR (size, modified) != (SELECT size, modified FROM listed WHERE listed.path = rows.path)
       OR (path NOT IN (SELECT path FROM listed) AND file_of(path) IN (SELECT file_of(path) FROM listed))
"""
_UNSCORED = "FROM listed WHERE (path NOT IN (SELECT path FROM rows) OR path IN outdated)"
_FILES = "SELECT file_of(path), size, modified, max(path IN outdated) FROM rows WHERE {} GROUP BY 1"
_OF_FILE = "path BETWEEN :file AND :last_page"
_PAGE = 1024
_LOCK_WAIT_SECONDS = 1
_SAVE_SECONDS = 0.5
# Saving takes at most this share of a run, which matters when the whole file goes to S3 each time.
_SAVING_SHARE = 0.05


class ScoredFile(NamedTuple):
    path: str
    size: int
    modified: int
    outdated: bool


class Progress:
    def __init__(self, database: sqlite3.Connection, file: Path, remote_copy: str | None) -> None:
        self._database = database
        self._file = file
        self._remote_copy = remote_copy
        self._next_save = 0.0
        database.create_function("file_of", 1, lambda path: path.partition(b"\0")[0], deterministic=True)

    def earlier_settings(self) -> dict[str, Any] | None:
        """The settings of the run that was started here, or None."""
        return json.loads(self._value("SELECT settings FROM run")) if self._value("PRAGMA user_version") else None

    def is_unfinished(self) -> bool:
        """A run that stopped before its first row has nothing to lose, and does not count."""
        query = "SELECT NOT finished AND EXISTS (SELECT * FROM rows) FROM run"
        return bool(self._value("PRAGMA user_version") and self._value(query))

    def start(
        self, settings: dict[str, Any], entries: Iterable[Entry], *, keep_rows: bool, outdated: bool = False
    ) -> None:
        """Take in today's listing. If that fails, the file stays as it was. `outdated` has every row read again."""
        execute = self._database.execute
        self._begin()
        for statement in _LISTING_SCHEMA if keep_rows else _SCHEMA + _LISTING_SCHEMA:
            execute(statement)
        execute("DELETE FROM run")
        execute("INSERT INTO run VALUES (?, 0)", [json.dumps(settings)])
        self._database.executemany(
            "INSERT OR IGNORE INTO listed VALUES (?, ?, ?, ?, ?, ?)",
            ((os.fsencode(entry.path), *entry[1:]) for entry in entries),
        )
        execute(_FORGET_STALE_ROWS)
        for statement in (_OUTDATED_SCHEMA, _ARRIVED_SCHEMA, _WRITTEN_SCHEMA, _CORRECTIONS_SCHEMA):
            execute(statement)
        if keep_rows:
            execute("INSERT OR IGNORE INTO arrived SELECT path FROM listed WHERE path NOT IN (SELECT path FROM rows)")
        execute("DELETE FROM outdated WHERE path NOT IN (SELECT path FROM rows)")
        if outdated:
            execute("INSERT OR IGNORE INTO outdated SELECT path FROM rows")
        self.save()
        self._next_save = 0.0  # Saving a long listing says nothing of what saving rows will cost.

    def count_listed(self) -> int:
        return int(self._value("SELECT count(*) FROM listed"))

    def has_pages(self) -> bool:
        query = "SELECT EXISTS (SELECT * FROM {} WHERE instr(path, x'00'))"
        return any(self._value(query.format(table)) for table in ("listed", "rows"))

    def count_unscored(self) -> int:
        return int(self._value(f"SELECT count(*) {_UNSCORED}"))

    def count_missing(self) -> int:
        return int(self._value("SELECT count(*) FROM listed WHERE path NOT IN (SELECT path FROM rows)"))

    def count_outdated(self) -> int:
        return int(self._value("SELECT count(*) FROM outdated JOIN rows USING (path) WHERE error_code IS NULL"))

    def unscored(self) -> Iterator[Entry]:
        """Read some at a time, so that rows can be recorded meanwhile."""
        query, last = f"SELECT * {_UNSCORED} AND path > ? ORDER BY path LIMIT {_PAGE}", b""
        while page := self._database.execute(query, [last]).fetchall():
            yield from (Entry(os.fsdecode(path), *rest) for path, *rest in page)
            last = page[-1][0]

    def record(self, rows: Sequence[ResultRow]) -> None:
        """An error does not replace an outdated row."""
        self._begin()
        read = [(os.fsencode(row.path),) for row in rows if row.error_code is None]
        self._database.executemany("DELETE FROM outdated WHERE path = ?", read)
        self._database.executemany(
            "INSERT OR REPLACE INTO rows SELECT path, size, modified, ?, ? FROM listed"
            " WHERE path = ? AND path NOT IN outdated",
            [(row.error_code, row.prediction, os.fsencode(row.path)) for row in rows],
        )
        if time.monotonic() >= self._next_save:
            self.save()

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Save the rows that were recorded, however the block ends."""
        try:
            yield
        except BaseException:
            with suppress(sqlite3.Error, CapsserveError):  # The first failure is the one to report.
                self.save()
            raise
        self.save()

    def records(self) -> Iterator[tuple[str, Record]]:
        """Each path with its prediction, in the byte order of the paths."""
        for path, prediction in self._database.execute("SELECT path, prediction FROM rows ORDER BY path"):
            yield os.fsdecode(path), orjson.loads(prediction)

    def arrivals(self) -> list[ScoredFile]:
        return self._files("path IN arrived AND path IN (SELECT path FROM listed)")

    def unlisted_files(self) -> list[ScoredFile]:
        return self._files("path NOT IN (SELECT path FROM listed)")

    def pages_of(self, file: str) -> dict[int | None, Record]:
        rows = self._database.execute(f"SELECT path, prediction FROM rows WHERE {_OF_FILE}", _page_range(file))
        return {file_and_page(os.fsdecode(path))[1]: orjson.loads(prediction) for path, prediction in rows}

    def add_corrections(self, corrections: Iterable[tuple[str, Correction]]) -> None:
        self._begin()
        self._database.executemany(
            "INSERT OR REPLACE INTO corrections SELECT path, ?, ?, ?, size, modified FROM rows WHERE path = ?",
            [(field, json.dumps(box), text, os.fsencode(path)) for path, (field, box, text) in corrections],
        )
        self.save()

    def has_corrections(self) -> bool:
        return bool(self._value("SELECT EXISTS (SELECT * FROM corrections)"))

    def corrections_of(self, path: str) -> list[Correction]:
        query = "SELECT field, box, text FROM corrections JOIN rows USING (path, size, modified) WHERE path = ?"
        found = self._database.execute(query, [os.fsencode(path)])
        return [Correction(field, json.loads(box), text) for field, box, text in found]

    def forget(self, file: str, new_name: str) -> None:
        """Its corrections go to the new name."""
        self._begin()
        for (path,) in self._database.execute(f"SELECT path FROM rows WHERE {_OF_FILE}", _page_range(file)).fetchall():
            moved = os.fsencode(new_name) + path.removeprefix(os.fsencode(file))
            self._database.execute("UPDATE OR IGNORE corrections SET path = ? WHERE path = ?", [moved, path])
        self._database.execute(f"DELETE FROM rows WHERE {_OF_FILE}", _page_range(file))

    def has_checksums(self) -> bool:
        return bool(self._value("SELECT EXISTS (SELECT * FROM sqlite_master WHERE name = 'written')"))

    def may_replace(self, checksum: str) -> bool:
        query = "SELECT * FROM written WHERE sha256 = ?"
        return self.has_checksums() and bool(self._database.execute(query, [checksum]).fetchall())

    def allow_replacing(self, file: Destination, *checksums: str) -> None:
        """In place of that file's earlier checksums. They are saved with the next step."""
        location = os.fsencode(file.location)
        self._begin()
        self._database.execute(_WRITTEN_SCHEMA)
        self._database.execute("DELETE FROM written WHERE location = ?", [location])
        self._database.executemany("INSERT INTO written VALUES (?, ?)", [(location, each) for each in checksums])

    def finish(self) -> None:
        self._begin()
        self._database.execute("DELETE FROM arrived")
        self._database.execute("UPDATE run SET finished = 1")
        self.save()

    def save(self) -> None:
        if not self._database.in_transaction:
            return
        started = time.monotonic()
        self._database.commit()
        if self._remote_copy:
            s3.upload(self._file, self._remote_copy)
        self._next_save = started + max(_SAVE_SECONDS, (time.monotonic() - started) / _SAVING_SHARE)

    def _begin(self) -> None:
        if not self._database.in_transaction:
            self._database.execute("BEGIN")

    def _files(self, condition: str) -> list[ScoredFile]:
        files = self._database.execute(_FILES.format(condition))
        return [ScoredFile(os.fsdecode(path), *rest) for path, *rest in files]

    def _value(self, query: str) -> Any:
        return self._database.execute(query).fetchone()[0]


def _page_range(file: str) -> dict[str, bytes]:
    return {"file": os.fsencode(file), "last_page": os.fsencode(file) + b"\0\xff"}


def progress_files(out: Destination) -> tuple[str, str]:
    return out.location + SUFFIX, f"{out.location}{SUFFIX}-journal"


@contextmanager
def open_progress(out: Destination, *, overwrite: bool) -> Iterator[Progress]:
    """Open a run's database.

    For a result on S3 the database is a temporary file, and each save uploads a whole copy of it.
    """
    name, location = out.name + SUFFIX, out.location + SUFFIX
    with ExitStack() as stack:
        if out.remote:
            file = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="capsserve-")), "progress")
            if not overwrite and s3.exists(location):
                s3.download(location, file)
        else:
            file = Path(location)
        try:
            with closing(_lock(file, name, overwrite)) as database:
                try:
                    yield Progress(database, file, location if out.remote else None)
                finally:
                    _remove_if_unused(database, file)
        except (sqlite3.Error, json.JSONDecodeError) as error:
            raise _explained(error, out.name, name) from error


def _lock(file: Path, name: str, overwrite: bool) -> sqlite3.Connection:
    """The system releases the lock when this process ends, however it ends."""
    database = sqlite3.connect(file, timeout=_LOCK_WAIT_SECONDS, isolation_level=None)
    try:
        database.execute("BEGIN EXCLUSIVE")
        # Set only now: two runs that both held on to a read lock would each refuse the other.
        database.execute("PRAGMA locking_mode = EXCLUSIVE")
        version = database.execute("PRAGMA user_version").fetchone()[0]
        if overwrite:
            database.execute("SELECT count(*) FROM sqlite_master")
    except sqlite3.Error as error:
        database.close()
        if not (overwrite and _is_damage(error)):
            raise
        file.unlink()
        return _lock(file, name, overwrite=False)
    if version > FORMAT_VERSION:
        database.close()
        raise CapsserveError(
            f"{name} has format version {version}, newer than this release's {FORMAT_VERSION}: "
            "upgrade capsserve, or remove that file"
        )
    return database


def _remove_if_unused(database: sqlite3.Connection, file: Path) -> None:
    with suppress(sqlite3.Error, OSError):
        database.rollback()
        if not file.stat().st_size:
            file.unlink()


def _is_damage(error: Exception) -> bool:
    codes = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
    return isinstance(error, json.JSONDecodeError) or _primary_code(error) in codes


def _primary_code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _explained(error: Exception, result: str, name: str) -> CapsserveError:
    if _primary_code(error) == sqlite3.SQLITE_BUSY:
        return CapsserveError(f"another run is writing {result}: wait for it, or choose another --out")
    if _is_damage(error):
        return CapsserveError(f"{name} is damaged ({error}): remove it and start again with --overwrite")
    denied = _primary_code(error) in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN)
    remedy = "check its permissions" if denied else "make room on its disk"
    return CapsserveError(f"cannot write {name} ({error}): {remedy}, then run again with --resume")
