"""Choose how finely a PDF's page is drawn: a scan in its own pixels, whatever lies over it."""

import math

from .pdf_contents import Contents, PlacedPicture

# In pixels per point.
_DRAWING = 200 / 72  # For a page that is not a scan.
_BACKDROP = 101 / 72  # Coarser paper, if it also has few pixels, is only the backdrop of what lies over it.
_FINEST_PIECE = 600 / 72

_BACKDROP_PIXELS = 1_000_000
_PIECED_PIXELS = 36_000_000  # No small piece makes a page larger than this, which is A4 at 600 dpi.
_PAPER_SHARE = 1 / 2  # Of the page, which the pictures of a scan cover.
_INSET_SHARE = 1 / 10  # A receipt, or a photo with wide margins. Anything smaller is a logo.


def pixels_per_point(contents: Contents) -> float:
    pictures = sorted((each for each in contents.pictures if each.area), key=_density, reverse=True)
    finest = min(_FINEST_PIECE, math.sqrt(_PIECED_PIXELS / contents.area))
    if paper := _covering(pictures, _PAPER_SHARE * contents.area):
        least = paper
    elif paper := _covering(pictures, _INSET_SHARE * contents.area):
        least = max(min(paper, finest), _DRAWING if contents.has_marks else 0)
    else:
        return _DRAWING
    # A scanner may store the paper coarsely, and the writing over it in fine, mostly black-and-white pieces.
    is_backdrop = paper < _BACKDROP and paper**2 * contents.area < _BACKDROP_PIXELS
    pieces = [each for each in pictures if is_backdrop or (each.is_bilevel and paper < _DRAWING)]
    writing = min(_density(pieces[0]), finest) if pieces else 0
    return max(least, writing, _DRAWING if is_backdrop and contents.has_marks else 0)


def _covering(finest_first: list[PlacedPicture], area: float) -> float:
    """The finest resolution at which pictures cover the area. A scan may be stored in strips or tiles."""
    for picture in finest_first:
        area -= picture.area
        if area < 0:
            return _density(picture)
    return 0


def _density(picture: PlacedPicture) -> float:
    """Of the picture or of its mask, which holds the writing of a mixed-raster scan."""
    columns, rows = max(picture.sizes, key=math.prod)
    low, high = sorted((columns / picture.points[0], rows / picture.points[1]))
    # A fax's pixels are often twice as high as they are wide.
    return high if 1.2 * low < high < 4.5 * low else math.sqrt(low * high)
