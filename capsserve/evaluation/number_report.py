"""Show a person how numbers were read: tables for the terminal and a sheet of the mistakes."""

from PIL import Image, ImageOps

from capsserve.cli.terminal import table
from capsserve.drawing.page import INK, MUTED, Page
from capsserve.images.decode import Decoded
from capsserve.images.settings import Limits

from .numbers import THRESHOLDS, NumberResult

_COLUMNS, _ROWS, _TILE, _GAP = 5, 24, (240, 110), 12


def number_tables(result: NumberResult) -> str:
    low, high = result.interval
    summary = [
        result.title,
        f"{len(result.readings):,}",
        "digits and signs" if result.with_signs else "digits",
        f"{1 - result.error:.1%} ({100 - 100 * high:.1f} to {100 - 100 * low:.1f})",
        f"{result.character_error:.2%}",
    ]
    coverage = [
        [f"{each.confidence:g}", f"{each.share:.1%}", "" if each.accuracy is None else f"{each.accuracy:.1%}"]
        for each in map(result.coverage, THRESHOLDS)
    ]
    return "\n\n".join(
        [
            table(["test set", "pictures", "compared", "wholly right (95% interval)", "character error"], [summary]),
            table(["confidence at least", "answers kept", "right among them"], coverage),
        ]
    )


def number_sheet(result: NumberResult) -> Image.Image:
    (width, height), mistakes = _TILE, result.mistakes
    page = Page(_COLUMNS * (width + _GAP) + _GAP)
    heading = f"{result.title}: {len(mistakes):,} of {len(result.readings):,} wrong"
    page.write((_GAP, _GAP), heading + "; the most confident first" * bool(mistakes), size=18)
    for place, mistake in enumerate(mistakes[: _COLUMNS * _ROWS]):
        row, column = divmod(place, _COLUMNS)
        left, top = _GAP + column * (width + _GAP), 44 + row * (height + 50 + _GAP)
        picture = Image.fromarray(Decoded(mistake.picture.path, Limits()).view(width))
        page.paste((left, top), ImageOps.pad(picture.convert("RGB"), _TILE, color="white", centering=(0, 1)))
        captions = (
            (mistake.picture.name, MUTED),
            (f"is {mistake.truth or 'empty'}", MUTED),
            (f"read {mistake.text or 'empty'} at {mistake.confidence:.2f}", INK),
        )
        for line, (caption, colour) in enumerate(captions):
            page.write((left, top + height + 2 + 15 * line), caption, 12, colour, width=width)
    return page.finish()
