"""Show a person how numbers were read: tables for the terminal and a sheet of the mistakes."""

from collections.abc import Sequence

from PIL import Image

from capsserve.cli.terminal import printable, table
from capsserve.drawing.tiles import Tile, tile_sheet
from capsserve.images.decode import Decoded
from capsserve.reading.template import Template

from .labelled_pages import labelled_writing
from .numbers import THRESHOLDS, NumberResult

_TILE_SIDE = 240


def number_tables(models: Sequence[str], results: Sequence[NumberResult]) -> str:
    """One model's result, or two on the same pictures."""
    first = results[0]
    summary = ["model", "test set", "fields" if first.by_field() else "pictures", "compared"]
    summary += ["wholly right (95% interval)", "character error"]
    named = [f"{printable(model)}: " * (len(models) > 1) for model in models]
    coverage = [f"{name}{column}" for name in named for column in ("answers kept", "right among them")]
    parts = [
        table(summary, [[printable(model), *_summary(each)] for model, each in zip(models, results, strict=True)]),
        table(["confidence at least", *coverage], [_coverage(results, threshold) for threshold in THRESHOLDS]),
    ]
    parts.append(_comparison(first))
    if fields := first.by_field():
        others = [each.by_field() for each in results]
        rows = [[printable(name), *(f"{1 - each[name].error:.1%}" for each in others)] for name in fields]
        parts.append(table(["field", *(f"{name}wholly right" for name in named)], rows))
    if len(results) > 1:
        gained, lost = first.changes_from(results[1])
        parts.append(printable(f"against {models[1]}, {models[0]} gains {gained:,} right answers and loses {lost:,}"))
    return "\n\n".join(parts)


def _comparison(result: NumberResult) -> str:
    if not result.values:
        return "labels were compared as written"
    return (
        f"{result.values:,} of {len(result.readings):,} labels were compared as values, so 42 agrees with 0042 and "
        f"8.4 with 8,40; as written, {1 - result.error_as_written:.1%} are right"
    )


def _summary(result: NumberResult) -> list[str]:
    low, high = result.interval
    return [
        printable(result.title),
        f"{len(result.readings):,}",
        "digits and signs" if result.with_signs else "digits",
        f"{1 - result.error:.1%} ({100 - 100 * high:.1f} to {100 - 100 * low:.1f})",
        f"{result.character_error:.2%}",
    ]


def _coverage(results: Sequence[NumberResult], threshold: float) -> list[str]:
    cells = [f"{threshold:g}"]
    for kept in (each.coverage(threshold) for each in results):
        cells += [f"{kept.share:.1%}", "" if kept.accuracy is None else f"{kept.accuracy:.1%}"]
    return cells


def number_sheet(result: NumberResult, template: Template | None) -> Image.Image:
    mistakes = result.mistakes
    heading = f"{result.title}: {len(mistakes):,} of {len(result.readings):,} wrong"
    tiles = (
        Tile(
            Image.fromarray(writing.view(_TILE_SIDE)) if isinstance(writing, Decoded) else None,
            (
                each.picture.title,
                f"is {each.truth or 'empty'}",
                f"read {each.text or 'empty'} at {each.confidence:.2f}",
            ),
        )
        for each, (_, writing) in zip(
            mistakes, labelled_writing([each.picture for each in mistakes], template), strict=True
        )
    )
    return tile_sheet(heading + "; the most confident first" * bool(mistakes), tiles)
