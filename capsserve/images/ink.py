"""Find the one digit, or the overlapping pair, that a picture shows."""

from dataclasses import replace

from .decode import Decoded
from .marks import Writing, find_writing, is_speck
from .page import Page, close_up, whole_page
from .planes import side_of

_SIDE = 320  # Pictures are searched at this size, or at their own.
_ENOUGH_DETAIL = 44  # Writing smaller than this is looked at again, closer.


def locate_writing(decoded: Decoded) -> Writing | None:
    """The writing, with its box in the pixels of the upright picture; None on an empty page."""
    writing = _search(whole_page(decoded, _SIDE))
    if writing is None:
        return None
    size = max(writing.box[2:])
    if max(writing.ink.shape) < _ENOUGH_DETAIL and size > 1.5 * max(writing.ink.shape):
        closer = _search(close_up(decoded, writing.box, size, 64 / size, _SIDE))
        if closer is not None:
            several = closer.several_digits or writing.several_digits
            writing = replace(closer, several_digits=several, rivals=writing.rivals)
    speck = is_speck(writing.ink, max(writing.box[2:]), side_of(decoded.size[::-1]), writing.rivals)
    return None if speck else writing


def _search(page: Page | None) -> Writing | None:
    if page is None or (writing := find_writing(page)) is None:
        return None
    return replace(writing, box=page.in_picture(writing.box))
