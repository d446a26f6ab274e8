"""One HTML page about a result, with its pictures inside it."""

import base64
import hashlib
from contextlib import closing
from functools import partial
from importlib.resources import files

import jinja2

from capsserve.reading.options import ReadOptions

from .entries import Entry
from .isolation import Crash, IsolatedPool
from .review import Review
from .summary import Summary
from .thumbnails import Wanted, draw_thumbnails

# Not tried again for a thumbnail: the file may be a pipe, or may hang its decoder once more.
_UNOPENED = ("unreadable_file", "decoder_crashed")


def render_report(summary: Summary, review: Review | None, title: str, root: str, decoders: int) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["count"] = "{:,}".format
    page, script = (
        (files(__package__) / "assets" / name).read_text(encoding="utf-8") for name in ("report.html", "review.js")
    )
    return environment.from_string(page).render(
        title=title,
        summary=summary,
        review=review,
        thumbnails=_thumbnails(_wanted(summary, review), root, summary.options, decoders),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _wanted(summary: Summary, review: Review | None) -> list[Wanted]:
    examples = [example for example in summary.failures if example.record["error"]["code"] not in _UNOPENED]
    examples += summary.least_confident
    wanted = {path: Wanted(Entry(path, record["source"]), True, {}) for path, record in examples}
    if review:
        for doubt in review.doubts:
            page = wanted.setdefault(doubt.path, Wanted(Entry(doubt.path, review.rows[doubt.row][0]), False, {}))
            page.crops[review.header[doubt.column]] = doubt.answer["boxes"]
    return list(wanted.values())


def _thumbnails(
    wanted: list[Wanted], root: str, options: ReadOptions, decoders: int
) -> dict[tuple[str, str | None], str]:
    """A data URL for each path, with None for its whole picture or with the name of a crop."""
    with closing(IsolatedPool(partial(draw_thumbnails, root, options), decoders)) as pool:
        drawing = {each.entry.path: pool.submit([each]) for each in wanted}
        drawn = {path: future.result()[0] for path, future in drawing.items()}
    return {
        (path, crop): f"data:image/webp;base64,{base64.b64encode(content).decode()}"
        for path, pictures in drawn.items()
        if not isinstance(pictures, Crash)
        for crop, content in pictures.items()
    }
