"""One HTML page about a result, with its pictures inside it."""

import base64
import hashlib
from collections import defaultdict
from contextlib import closing
from functools import partial
from importlib.resources import files

import jinja2

from capsserve import review as shared_review
from capsserve.reading.options import ReadOptions

from .entries import Entry, Record
from .isolation import Crash, IsolatedPool
from .review import Review
from .summary import Summary
from .thumbnails import Drawing, Wanted, around_digits, around_fields, draw_thumbnails, whole_page

# Not tried again for a thumbnail: the file may be a pipe, or may hang its decoder once more.
_UNOPENED = ("unreadable_file", "decoder_crashed")


def render_report(summary: Summary, review: Review | None, title: str, root: str, decoders: int) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["count"] = "{:,}".format
    own, shared = files(__package__) / "assets", files(shared_review) / "assets"
    parts = [*(shared / name for name in shared_review.SCRIPTS), own / "report.js"]
    script = "\n".join(part.read_text(encoding="utf-8") for part in parts)
    examples = [each for each in summary.failures if each.record["error"]["code"] not in _UNOPENED]
    wholes = {
        path: Wanted(Entry(path, record["source"]), record, whole_page, [])
        for path, record in examples + summary.least_confident
    }
    crops, items = _crops(review, summary.options) if review else ([], [])
    drawn = _thumbnails([*wholes.values(), *crops], root, summary.options, decoders)
    for own_items, pictures in zip(items, drawn[len(wholes) :], strict=True):
        for index, item in enumerate(own_items):
            item["crop"] = pictures[index] if pictures else None
    template = summary.options.template
    return environment.from_string((own / "report.html").read_text(encoding="utf-8")).render(
        title=title,
        summary=summary,
        review=review,
        regions=[region.to_json() for region in template.regions] if template else None,
        thumbnails={path: pictures[0] for path, pictures in zip(wholes, drawn, strict=False) if pictures},
        review_style=(shared / "review.css").read_text(encoding="utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _crops(review: Review, options: ReadOptions) -> tuple[list[Wanted], list[list[Record]]]:
    """What to draw of each page, and the items that it is for."""
    items: dict[tuple[str, Drawing], list[Record]] = defaultdict(list)
    for doubt in review.doubts:
        item = review.pages[doubt.page]["items"][doubt.item]
        is_field = item["box"] and (item["place"].startswith("table") or (options.template and not item["place"]))
        items[doubt.path, around_fields if is_field else around_digits].append(item)
    records = {doubt.path: doubt.record for doubt in review.doubts}
    wanted = [
        Wanted(Entry(path, records[path]["source"]), records[path], draw, [item["box"] or [] for item in own])
        for (path, draw), own in items.items()
    ]
    return wanted, list(items.values())


def _thumbnails(wanted: list[Wanted], root: str, options: ReadOptions, decoders: int) -> list[list[str]]:
    """As data URLs."""
    with closing(IsolatedPool(partial(draw_thumbnails, root, options.limits), decoders)) as pool:
        drawn = [future.result()[0] for future in [pool.submit([each]) for each in wanted]]
    return [
        []
        if isinstance(pictures, Crash)
        else [f"data:image/webp;base64,{base64.b64encode(each).decode()}" for each in pictures]
        for pictures in drawn
    ]
