"""One run of `capsserve score`, from its checks to its summary."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePath
from typing import Any

import orjson

from capsserve.bundle import MANIFEST_FILE, PRETRAINED, Bundle, sha256
from capsserve.errors import CapsserveError, UsageError
from capsserve.reading.options import ReadOptions

from . import s3, unchecked_outputs
from .corrections import corrected, take_corrections
from .destination import Destination
from .entries import Entry, Record, as_text
from .formats import TableWriter, doubtful_below, table_format, table_writer
from .gone_files import forget_renamed, marked_records
from .isolation import Crash, IsolatedPool
from .listing import Listing, locate
from .meter import meter
from .paging import with_pages
from .preparation import PREPARATION_VERSION, RELEASED_MANIFESTS
from .progress import SUFFIX, Progress, open_progress, progress_files
from .runners import Runner
from .scorer import in_batches
from .summary import Summary
from .table_rows import cell_pictures, check_finds_tables, widest, write_table_rows
from .thumbnails import Wanted, draw_thumbnails

RESUME_LATER = "what was scored is kept: run again with --resume once the storage answers"
_OUTAGE_ROWS = 128  # Every object is retried for seconds, so a large run would take days to fail in full.


class Job:
    """Making one checks the paths, and is quick: most mistakes show before a model is loaded."""

    def __init__(
        self,
        folder: str,
        out: str,
        report: str | None,
        *,
        resume: bool,
        overwrite: bool,
        tables: bool = False,
        corrections: Path | None = None,
    ) -> None:
        if corrections and overwrite:
            raise UsageError("--corrections go into an earlier run, which --overwrite discards: choose one")
        if resume and overwrite:
            raise UsageError("--resume keeps an earlier run and --overwrite discards it: choose one")
        if report is not None and PurePath(report).suffix.lower() not in (".html", ".htm"):
            raise UsageError(f"--report is {report}: end it in .html")
        self._format = table_format(out)
        self._listing = Listing(folder)
        self._out = Destination(out)
        self._report = None if report is None else Destination(report)
        self._destinations = [self._out, self._report] if self._report else [self._out]
        self._resume, self._overwrite = resume or corrections is not None, overwrite
        self._tables, self._corrections = tables, corrections
        self._refuse_to_replace()

    def run(self, runner: Runner, options: ReadOptions) -> Summary:
        options.check(runner.bundle.manifest)
        writer = partial(table_writer, self._format, runner.bundle.manifest.labels, options)
        if self._tables:
            check_finds_tables(options, runner.bundle.manifest)
        else:
            writer(paged=False)  # It refuses a template's names before anything is listed.
        for destination in self._destinations:
            destination.make_folder()
        with open_progress(self._out, overwrite=self._overwrite) as progress:
            self._start(progress, runner.bundle, options, writer)
            write_table = None if self._tables else writer(paged=progress.has_pages())
            summary = self._score(progress, runner, options)
            if self._corrections:
                summary.corrections, summary.notes = take_corrections(self._corrections, progress, options)

            def records() -> Iterator[tuple[str, Record]]:
                return corrected(
                    marked_records(progress, self._listing.root), progress, options, runner.bundle.manifest.labels
                )

            with _replacing(self._out, progress) as draft:
                if write_table:
                    write_table(draft, _counted(records(), summary))
                else:
                    self._write_tables(draft, records, summary)
            progress.finish()
            if self._report:
                from .report import render_report
                from .review import gather_review

                title = as_text(self._listing.only or PurePath(self._listing.root).name) or "a list of paths"
                has_text = summary.has_numbers or summary.tables or options.answers_in_text(runner.bundle.manifest)
                root = self._listing.root
                review = gather_review(records(), root, self._report, options) if has_text else None
                page = render_report(summary, review, title, root, runner.compute.decoders)
                with _replacing(self._report, progress) as draft:
                    draft.write_text(page, encoding="utf-8")
        return summary

    def _write_tables(self, file: Path, records: Callable[[], Iterator[tuple[str, Record]]], summary: Summary) -> None:
        options, path = summary.options, ""

        def remembering_paths() -> Iterator[tuple[str, Record]]:
            nonlocal path
            for row in records():
                path = row[0]
                yield row

        def pictures(record: Record, boxes: list[list[int]]) -> list[bytes]:
            [drawn] = pool.submit([Wanted(Entry(path, record["source"]), record, cell_pictures, boxes)]).result()
            return [] if isinstance(drawn, Crash) else drawn

        with closing(IsolatedPool(partial(draw_thumbnails, self._listing.root, options.limits), 1)) as pool:
            width = widest(record for _, record in records())
            write_table_rows(
                self._format, width, doubtful_below(options), pictures, file, _counted(remembering_paths(), summary)
            )

    def _refuse_to_replace(self) -> None:
        for destination in self._destinations:
            if not (self._resume or self._overwrite) and destination.exists():
                raise CapsserveError(
                    f"{destination.name} already exists: add --resume to bring it up to date, "
                    "or --overwrite to replace it"
                )

    def _claim_outputs(self, progress: Progress, resumes: bool, writer: Callable[..., TableWriter]) -> None:
        """Refuse, before the work, a file that no run wrote or that was changed since."""
        unchecked = resumes and not progress.has_checksums()
        for destination in filter(Destination.exists, self._destinations):
            with destination.local_copy() as file:
                checksum = sha256(file)
                if not unchecked:
                    replaceable = self._overwrite or progress.may_replace(checksum)
                elif destination is self._report:
                    replaceable = unchecked_outputs.is_report(file)
                else:
                    write_table = writer(paged=unchecked_outputs.has_pages(progress))
                    replaceable = unchecked_outputs.holds_stored_rows(file, self._format, progress, write_table)
            if not replaceable:
                raise _not_as_written(destination)
            progress.allow_replacing(destination, checksum)

    def _start(
        self, progress: Progress, bundle: Bundle, options: ReadOptions, writer: Callable[..., TableWriter]
    ) -> None:
        self._refuse_to_replace()  # Again, now under the lock: another run may have finished since.
        name, settings = self._out.name, self._settings(bundle, options)
        earlier = progress.earlier_settings() if self._resume else None
        if earlier is not None:
            _refuse_other_settings(earlier, settings, name, bundle.folder.parent == PRETRAINED)
        elif self._resume and self._out.exists():
            raise CapsserveError(
                f"{name} cannot be resumed without {name}{SUFFIX}: bring that back, or start again with --overwrite"
            )
        elif not self._overwrite and progress.is_unfinished():
            raise CapsserveError(
                f"{name} has an unfinished run: add --resume to finish it, or --overwrite to start again"
            )
        self._claim_outputs(progress, earlier is not None, writer)
        own_files = set(progress_files(self._out))
        for destination in self._destinations:
            own_files |= {destination.location, destination.draft_location}
        with closing(with_pages(self._listing.entries(own_files), self._listing.root, options)) as entries:
            outdated = earlier is not None and earlier.get("preparation") != settings["preparation"]
            progress.start(settings, entries, keep_rows=earlier is not None, outdated=outdated)

    def _score(self, progress: Progress, runner: Runner, options: ReadOptions) -> Summary:
        listed, unscored = progress.count_listed(), progress.count_unscored()
        started, storage_errors, in_a_row = time.monotonic(), 0, 0
        if unscored:
            scoring = runner.score(in_batches(progress.unscored(), options), self._listing.root, options)
            with meter(listed, listed - unscored) as advance, closing(scoring), progress.recording():
                for rows in scoring:
                    progress.record(rows)
                    advance(len(rows))
                    for row in rows:
                        storage_errors += row.is_storage_error
                        in_a_row = in_a_row + 1 if row.is_storage_error else 0
                    if in_a_row >= _OUTAGE_ROWS:
                        cause = orjson.loads(rows[-1].prediction)["error"]["message"]
                        raise CapsserveError(f"{in_a_row:,} objects in a row failed, and {cause}; {RESUME_LATER}")
        if missing := progress.count_missing():
            raise CapsserveError(f"{missing:,} images came back without a row: run again with --resume")
        forget_renamed(progress, self._listing.root)
        seconds = time.monotonic() - started
        summary = Summary(runner.bundle.manifest, options, self._listing.skipped, listed, unscored, seconds)
        return replace(summary, storage_errors=storage_errors, outdated=progress.count_outdated())

    def _settings(self, bundle: Bundle, options: ReadOptions) -> dict[str, Any]:
        """All that decides what a row says."""
        root = locate(self._listing.root, self._listing.only) if self._listing.only else self._listing.root
        folder = [root]
        if root and not s3.is_url(root) and not self._out.remote:
            # By this second name, a folder that has moved together with its result is still the same folder.
            with suppress(ValueError):  # On another drive.
                folder.append(os.path.relpath(root, PurePath(self._out.location).parent))
        return {
            "folder": folder,
            "model": {"name": bundle.manifest.name, "sha256": sha256(bundle.folder / MANIFEST_FILE)},
            "preparation": PREPARATION_VERSION,
            "options": {
                "digits": options.digits,
                "raw": options.raw,
                "pages": "all" if options.pages == "all" else None,
                "min-confidence": options.min_confidence,
                "template": options.template and options.template.to_json(),
            },
        }


def _refuse_other_settings(earlier: dict[str, Any], now: dict[str, Any], name: str, is_shipped: bool) -> None:
    before, after = earlier["options"], now["options"]
    if earlier.get("preparation") != now["preparation"]:
        before, after = map(_without_default_modes, (before, after))
    differences = [_as_flag(key, before.get(key)) for key in before | after if before.get(key) != after.get(key)]
    same_name = earlier["model"]["name"] == now["model"]["name"]
    is_upgrade = is_shipped and same_name and earlier["model"]["sha256"] in RELEASED_MANIFESTS
    if earlier["model"]["sha256"] != now["model"]["sha256"] and not is_upgrade:
        differences.append(f"with {'another version of ' * same_name}model {earlier['model']['name']}")
    if not set(earlier["folder"]) & set(now["folder"]):
        differences.append(f"on folder {earlier['folder'][0]}" if earlier["folder"][0] else "on a list of paths")
    if differences:
        raise CapsserveError(
            f"{name} was started {' and '.join(differences)}: resume with the same, or start again with --overwrite"
        )


def _without_default_modes(options: dict[str, Any]) -> dict[str, Any]:
    """A template is stored without its defaults, and a region's was `row` where it is now `number`."""
    if not (template := options.get("template")):
        return options
    regions = [
        {key: value for key, value in region.items() if (key, value) not in (("digits", "row"), ("digits", "number"))}
        for region in template["regions"]
    ]
    return options | {"template": template | {"regions": regions}}


def _as_flag(option: str, value: object) -> str:
    if value is None or value is False:
        return f"without --{option}"
    if isinstance(value, dict):
        return f"with another --{option}"
    return f"with --{option}" if value is True else f"with --{option} {value}"


@contextmanager
def _replacing(destination: Destination, progress: Progress) -> Iterator[Path]:
    """Both checksums are saved before the file is replaced, so that a run can be killed on either side of that."""
    with destination.staged() as draft:
        yield draft
        checksums = [sha256(draft)]
        if destination.exists():
            with destination.local_copy() as file:
                checksums.append(sha256(file))
            if not progress.may_replace(checksums[-1]):  # It was changed during the run.
                raise _not_as_written(destination)
        progress.allow_replacing(destination, *checksums)
        progress.save()
    progress.allow_replacing(destination, checksums[0])
    progress.save()


def _not_as_written(destination: Destination) -> CapsserveError:
    return CapsserveError(
        f"{destination.name} was changed, or not written by this run: rename it to keep it, and --resume writes "
        "a new one; or start again with --overwrite"
    )


def _counted(records: Iterator[tuple[str, Record]], summary: Summary) -> Iterator[Record]:
    for path, record in records:
        summary.add(path, record)
        yield record
