"""One answer for several: a page's numbers, a form's fields or a document's pages."""

import math

import numpy as np

from ..images.notices import Notice
from ..prediction import Kind, Prediction
from .context import Context


def whole_of(kind: Kind, text: str, parts: dict[str, Prediction], context: Context) -> Prediction:
    """It is right if all of its parts are. It repeats their warnings, and their errors as warnings, by name."""
    named: dict[Notice, list[str]] = {}
    for name, part in parts.items():
        for notice in [part.error] if part.error else part.warnings:
            named.setdefault(notice, []).append(name)
    answers = parts.values()
    return Prediction(
        kind=kind,
        text=text,
        digits=[digit for each in answers for digit in each.digits],
        labels=[label for each in answers for label in each.labels],
        boxes=[box for each in answers for box in each.boxes],
        confidence=round(math.prod(each.confidence or 0.0 for each in answers), 6),
        scores=np.max(
            [[0.0] * len(context.manifest.labels), *(each.scores for each in answers if each.scores)], 0
        ).tolist(),
        warnings=[
            Notice(notice.code, f"{name}: {notice.message}")
            for notice, names in named.items()
            for name in (["all"] if kind == "page" and len(names) == len(parts) else names)
        ],
        uncertainty=max((each.uncertainty or 0.0 for each in answers), default=0.0)
        if context.options.uncertainty
        else None,
    )
