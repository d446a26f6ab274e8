"""Look again, in the colour that hides it, at writing that lies under a stamp or a highlighter."""

from dataclasses import replace

import numpy as np

from .decode import Decoded
from .inks import hiding_tint
from .line_maps import LIKELY, Detection
from .looks import Extent, Survey, survey
from .tiles import Finder

_COVERED = 0.3  # Of the marks on a line, this share must be the second ink's. A coloured rule has less.
_MOST_COVERED = 12  # Lines. Any more stand on a form that is printed in colour, which the finder knows.
_STAMP = 2.5  # In digit heights: how far a stamp reaches beyond the line under it.
_OF_THE_STAMP = 0.15  # What is left of the chance of being a number, for something there that the colour hides.


def survey_in_colour(decoded: Decoded, finder: Finder, extent: Extent = "writing") -> Survey:
    grey = survey(decoded, finder, extent)
    tints = {
        each: tint
        for look in grey.looks
        for each in look.detections
        if each.presence >= LIKELY
        and (tint := hiding_tint(grey.views.colours(each.line.box(0.3), look.ink.angle), _COVERED)) is not None
    }
    if not 0 < len(tints) <= _MOST_COVERED:
        return grey
    # A full page has shown which way up it is, and is not searched all over again.
    is_full = len(grey.main_look.detections) > 2 * _MOST_COVERED and not grey.main_look.ink.angle
    tint = tints[max(tints, key=lambda each: each.number * each.line.length)]
    near = [each.line.box(2 * _STAMP) for each in tints] if is_full else None
    tinted = survey(decoded.tinted(tint), finder, near=near)
    left = [each for look in tinted.looks for each in look.detections if each.presence >= LIKELY]
    bared = [each for each in left if each.number > 0.5 and any(_meet(each, covered) for covered in tints)]
    if not bared:
        return grey
    if abs(tinted.main_look.ink.angle - grey.main_look.ink.angle) > 0.01:  # The stamp's lettering has turned the page.
        return tinted if not is_full and len(bared) == sum(each.number > 0.5 for each in left) else grey

    def without_stamp(line: Detection) -> Detection:
        is_hidden = any(_meet(line, each, _STAMP) for each in bared) and not any(_meet(line, each) for each in left)
        return replace(line, number=line.number * _OF_THE_STAMP) if is_hidden else line

    looks = [
        replace(
            look,
            detections=[
                without_stamp(each) for each in look.detections if not any(_meet(each, other) for other in bared)
            ],
        )
        for look in grey.looks
    ]
    looks += [replace(look, detections=[each for each in look.detections if each in bared]) for look in tinted.looks]
    return grey._replace(
        looks=looks,
        unconfirmed=[without_stamp(each) for each in grey.unconfirmed],
        too_small=[each for each in grey.too_small if without_stamp(each) is each],
    )


def _meet(one: Detection, other: Detection, margin: float = -0.15) -> bool:
    """With `margin` digit heights around the second."""
    first, second = np.array(one.line.box(0)), np.array(other.line.box(margin))
    return bool(((first[:2] < second[:2] + second[2:]) & (second[:2] < first[:2] + first[2:])).all())
