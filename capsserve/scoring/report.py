"""One HTML page about a result, with its pictures inside it."""

import base64
from contextlib import closing
from functools import partial
from importlib.resources import files

import jinja2

from capsserve.images.settings import Limits

from .decoding import draw_thumbnails
from .entries import Entry
from .isolation import IsolatedPool
from .summary import Example, Summary

# Not tried again for a thumbnail: the file may be a pipe, or may hang its decoder once more.
_UNOPENED = ("unreadable_file", "decoder_crashed")


def render_report(summary: Summary, title: str, root: str, decoders: int) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["count"] = "{:,}".format
    page = environment.from_string((files(__package__) / "assets" / "report.html").read_text(encoding="utf-8"))
    readable = [example for example in summary.failures if example.record["error"]["code"] not in _UNOPENED]
    thumbnails = _thumbnails([*summary.least_confident, *readable], root, summary.options.limits, decoders)
    return page.render(title=title, summary=summary, thumbnails=thumbnails)


def _thumbnails(examples: list[Example], root: str, limits: Limits, decoders: int) -> dict[str, str]:
    """A data URL for each path that has a picture to show."""
    with closing(IsolatedPool(partial(draw_thumbnails, root, limits), decoders)) as pool:
        drawing = {path: pool.submit([Entry(path, record["source"])]) for path, record in examples}
        drawn = {path: future.result()[0] for path, future in drawing.items()}
    return {
        path: f"data:image/webp;base64,{base64.b64encode(content).decode()}"
        for path, content in drawn.items()
        if isinstance(content, bytes)
    }
