"""Locate a lone mark that the finder takes for no writing, such as a dash. A user's own class may be just that."""

import math
from dataclasses import replace

import numpy as np

from .crops import Line
from .decode import Decoded
from .found import FoundLine
from .planes import bounds
from .search import CLEARLY_WRITING, Search
from .settings import MOST_ENLARGED, TILE
from .views import Views

_LEAST_CONTRAST = 80  # Of 255, against the paper.
_THUMBNAIL = 32
_SIZES = 0.1, 0.95  # Shares of the picture's side. Anything smaller is a speck, and anything larger a rule or a shadow.


def is_thumbnail(decoded: Decoded) -> bool:
    """It has no room for ruling, so a stroke from edge to edge is for the readers to judge."""
    return max(decoded.size) <= _THUMBNAIL


def or_any_mark(search: Search, decoded: Decoded) -> Search:
    """Lines that were found stay, but in a thumbnail a clear mark ends the finder's doubts about them."""
    if search.lines and not (is_thumbnail(decoded) and search.presence < CLEARLY_WRITING):
        return search
    patch = Views(decoded, TILE).patch((0, 0, *decoded.size), min(TILE / max(decoded.size), MOST_ENLARGED))
    contrast = patch.pixels - np.median(patch.pixels)
    if not (marked := np.abs(contrast) > _LEAST_CONTRAST).any():
        return search
    x, y, width, height = bounds(marked)
    largest = math.inf if is_thumbnail(decoded) else _SIZES[1]
    if not _SIZES[0] < max(width / marked.shape[1], height / len(marked)) < largest:
        return search
    if search.lines:
        return search._replace(lines=[replace(each, presence=1.0) for each in search.lines], presence=1.0)
    line = Line(x + width / 2, y + height / 2, width, max(width, height), 0, bool(contrast[marked].mean() > 0))
    ink = replace(patch, pixels=marked.view(np.uint8) * np.uint8(255))
    return Search([FoundLine(patch, line, ink, 1.0, 1.0, 0.0)], 1.0, 0.0, 0.0)
