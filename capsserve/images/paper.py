"""Take the paper away: what is left is how strongly each pixel stands out as ink."""

import cv2
import numpy as np

from .planes import Array, grey_of, largest_outline, rim, shrink_to, side_of

_SURVEY_SIDE = 128  # Decisions about the whole picture are made at this size.
_WINDOWS = (0.04, 0.08, 0.14, 0.24, 0.42)  # Candidates for "wider than a stroke", as shares of the picture.
_SQUARE = np.ones((3, 3), np.uint8)


def _survey(pixels: Array) -> Array:
    return shrink_to(grey_of(pixels), _SURVEY_SIDE)


def isolate_sheet(pixels: Array) -> Array:
    """Where a whole sheet lies on a table, or a picture in a frame, paint its surroundings in its own colour."""
    survey = cv2.medianBlur(_survey(pixels), 5)  # Without thin lines, so that a printed box is no edge.
    light = _light_part(survey)
    inner = light if rim(light).mean() < 0.5 else 1 - light
    if not 0.1 < inner.mean() < 0.98 or rim(inner).mean() > 0.4:
        return pixels
    areas = np.sort(cv2.connectedComponentsWithStats(inner, connectivity=4)[2][1:, 4])
    if len(areas) > 1 and areas[-2] > 0.4 * areas[-1]:  # The cells of a form.
        return pixels
    hull = cv2.convexHull(largest_outline(inner))
    filled = cv2.fillConvexPoly(np.zeros_like(inner), hull, (1,))
    if _steepness(survey, filled) < 0.4 or _step(survey, filled) < 25:  # A patch of light has no edge.
        return pixels
    sheet = cv2.erode(filled, _SQUARE, iterations=2)
    short, long = sorted(cv2.minAreaRect(hull)[1])
    four_cornered = cv2.contourArea(hull) > 0.85 * short * long
    # The last two tests tell a sheet from a fat 1 and from a square 0.
    if not four_cornered or sheet.mean() < 0.08 or short < 0.45 * long or cv2.mean(inner, sheet)[0] < 0.78:
        return pixels
    on_sheet = cv2.resize(sheet, pixels.shape[1::-1], interpolation=cv2.INTER_NEAREST).astype(bool)
    painted = pixels.copy()
    painted[~on_sheet] = np.median(pixels[on_sheet][::7], axis=0)
    return painted


def darken_ink(pixels: Array) -> Array:
    """Invert the picture if its ink is lighter than its paper."""
    survey = _survey(pixels)
    light = _light_part(survey)
    # A fat digit that fills the frame may outweigh its paper, but the rim and the corners show which is which.
    light_rim = light[[0, 0, -1, -1], [0, -1, 0, -1]].mean() + rim(light).mean() > 1
    if _is_digit_on_plain_paper(survey, 1 - light if light_rim else light):
        return pixels if light_rim else 255 - pixels
    # Otherwise ink is the narrow kind: filling it in removes the picture's detail at a smaller window.
    whole = _detail(survey)
    dark_ink, light_ink = (
        sum(max(whole - _detail(_paper_under(plane, window, cropped=False)), 0) for window in _WINDOWS[:4])
        for plane in (survey, 255 - survey)
    )
    odds_on_dark_ink = 2 ** ((float(survey.mean()) - 127.5) / 128)
    return 255 - pixels if light_ink > dark_ink * odds_on_dark_ink else pixels


def ink_contrast(pixels: Array, smoothing: float) -> Array:
    """How much darker than its paper each pixel is, 0 to 1, in the colour channel where that shows most."""
    survey = _survey(pixels)
    cropped = _writing_touches_border(survey)
    if smoothing:
        pixels = cv2.GaussianBlur(pixels, (0, 0), smoothing)
    window = _paper_window(survey, cropped)
    # Thin print may outweigh the writing, and a window fitted to it would hollow out fat strokes.
    without_print = cv2.medianBlur(survey, 5)
    if cv2.subtract(_paper_under(without_print, _WINDOWS[3], cropped), without_print).max() > 0.5 * survey.mean():
        window = max(window, min(1.4 * _paper_window(without_print, cropped), 2 * _WINDOWS[2]))
    paper = _paper_under(pixels, window, cropped)
    # Shadow dims ink and paper alike, hence a ratio. The floor keeps noise in the darkest parts from counting.
    floor = max(0.6 * float(survey.mean()), 32.0)
    ratio = cv2.divide(cv2.subtract(paper, pixels), np.maximum(paper, np.uint8(floor)), dtype=cv2.CV_32F)
    contrast: Array = ratio if ratio.ndim == 2 else np.maximum(np.maximum(ratio[..., 0], ratio[..., 1]), ratio[..., 2])
    return contrast


def noise_floor(contrast: Array) -> tuple[float, float]:
    """The contrast of bare paper, and its standard deviation."""
    # A fat digit can cover most of a tight crop, so whatever lies near strong ink is left out.
    sample = contrast[::2, ::2]
    bare = cv2.dilate((sample > 0.5 * sample.max()).view(np.uint8), np.ones((5, 5), np.uint8)) == 0
    values = np.sort(sample[bare] if bare.mean() > 0.03 else sample, axis=None)
    quarter, half = float(values[len(values) // 4]), float(values[len(values) // 2])
    return half, (half - quarter) / 0.67


def has_edges(contrast: Array, noise: float, paper_level: float) -> bool:
    """Ink has them, however faint or fat it is. A fold or a soft shadow has none."""
    reach = 2 * round(side_of(contrast.shape) / 30) + 1
    ridges = cv2.blur(contrast, (3, 3)) - cv2.blur(contrast, (reach, reach))
    return float(ridges.max()) > 2.5 * noise + 4 / max(paper_level, 32)


def _paper_under(pixels: Array, window: float, cropped: bool) -> Array:
    """A closing fills in whatever is dark and narrower than the window, and keeps shadows and edges as they are."""
    reach = max(1, round(window * side_of(pixels.shape) / 2))
    kernel = np.ones((2 * reach + 1, 2 * reach + 1), np.uint8)
    if cropped:
        return cv2.morphologyEx(pixels, cv2.MORPH_CLOSE, kernel)
    # Repeating the border makes a strip of table along it wide, and so paper.
    extended = cv2.copyMakeBorder(pixels, reach, reach, reach, reach, cv2.BORDER_REPLICATE)
    return cv2.morphologyEx(extended, cv2.MORPH_CLOSE, kernel)[reach:-reach, reach:-reach]


def _paper_window(survey: Array, cropped: bool) -> float:
    """The narrowest window that leaves no strokes in the paper. A wider one would take shadows for ink."""
    left = [_detail(_paper_under(survey, window, cropped)) for window in _WINDOWS]
    enough = min(left) + 0.12 * max(_detail(survey) - min(left), 0)
    narrowest = next(window for window, rest in zip(_WINDOWS, left, strict=True) if rest <= enough)
    return 1.8 * narrowest  # Strokes are wider where they cross.


def _detail(grey: Array) -> float:
    sharp = cv2.absdiff(grey, cv2.blur(grey, (7, 7), borderType=cv2.BORDER_REPLICATE)).astype(np.float32)
    return float((sharp * sharp * sharp).sum())  # Cubed, so that grain and gentle shading count for little.


def _light_part(grey: Array) -> Array:
    return cv2.threshold(grey, 0, 1, cv2.THRESH_OTSU)[1]


def _step(grey: Array, part: Array) -> float:
    return abs(cv2.mean(grey, part)[0] - cv2.mean(grey, 1 - part)[0])


def _steepness(grey: Array, part: Array) -> float:
    """How much of the step to `part` is taken right at its outline: most at ink or an edge, little at a shadow."""
    outline = cv2.morphologyEx(part, cv2.MORPH_GRADIENT, _SQUARE) > 0
    step = _step(grey, part)
    if step < 15 or not outline.any():
        return 0.0
    return float(np.median(cv2.morphologyEx(cv2.blur(grey, (3, 3)), cv2.MORPH_GRADIENT, _SQUARE)[outline])) / step


def _is_digit_on_plain_paper(survey: Array, ink: Array) -> bool:
    paper = rim(survey)[rim(ink) == 0]
    if not 0.12 < ink.mean() < 0.72 or not paper.size or _steepness(survey, ink) < 0.18:
        return False
    unevenness = np.median(np.abs(paper - np.median(paper)))
    return bool(unevenness < 0.04 * _step(survey, ink)) and _lies_around_centre(ink)


def _writing_touches_border(survey: Array) -> bool:
    """Whether the dark part that reaches the border is a tightly cropped digit, and not a table or a shadow."""
    dark = 1 - _light_part(survey)
    return 0 < rim(dark).mean() < 0.6 and _steepness(survey, dark) > 0.18 and _lies_around_centre(dark)


def _lies_around_centre(part: Array) -> bool:
    """As a digit does; a table lies along the sides."""
    outline = largest_outline(part)
    shape = cv2.drawContours(np.zeros_like(part), [outline], 0, (1,), cv2.FILLED) & part
    whole_sides = sum(side.mean() > 0.97 for side in (shape[0], shape[-1], shape[:, 0], shape[:, -1]))
    height, width = part.shape
    depth = cv2.pointPolygonTest(cv2.convexHull(outline), (width / 2, height / 2), measureDist=True)
    return bool(whole_sides < 2 and depth > -0.05 * max(height, width))
