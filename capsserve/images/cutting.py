"""Cut the lines that are to be read out of their picture."""

import math
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise

from .found import FoundLine
from .inks import hiding_tint
from .line_maps import LIKELY, Detection
from .looks import Look, around
from .rows import gap_between, rows_of
from .settings import DIGIT_HEIGHT
from .views import Views

Seen = Mapping[Detection, Look]  # Each line of a page, with the look that saw it.

_MARGIN = 1.2  # Digit heights that are kept around a line.


def cut_out(seen: Seen, wanted: Collection[Detection], views: Views) -> dict[Detection, FoundLine]:
    """Those of one look share one patch where that takes less memory than one for each."""
    rooms, found = _rooms(list(seen)), {}
    for look in {id(seen[each]): seen[each] for each in wanted}.values():
        own = [each for each in wanted if seen[each] is look]
        lines = [each.line for each in own]
        scale = 2 * DIGIT_HEIGHT / sorted(line.height for line in lines)[len(lines) // 4]
        box = around(lines, _MARGIN)
        shared = views.patch(box, scale, look.ink.angle, exactly=False)
        is_sparse = len(lines) > 1 and sum(math.prod(line.box(_MARGIN)[2:]) for line in lines) < math.prod(box[2:])
        for each in own:
            hiding = hiding_tint(views.colours(each.line.box(0.3), shared.angle))
            is_apart = is_sparse or (hiding is not None and len(lines) > 1)
            patch, ink = (part.around(each.line, _MARGIN) if is_apart else part for part in (shared, look.ink))
            tint = hiding(views.in_colour(patch)) if hiding else None
            seeing = each.presence, each.number, each.printed
            found[each] = FoundLine(patch, patch.inward(each.line), ink, *seeing, rooms[each], tint=tint)
    return found


def _rooms(detections: Sequence[Detection]) -> dict[Detection, tuple[float, float]]:
    """Neighbours share the gap between them."""
    before, after = (dict.fromkeys(detections, math.inf) for _ in range(2))
    firm = [each for each in detections if each.presence >= LIKELY]
    for row in rows_of([each.line for each in firm]):
        for one, other in pairwise(firm[place] for place in row):
            after[one] = before[other] = max(0, gap_between(one.line, other.line) / 2)
    return {each: (before[each], after[each]) for each in detections}
