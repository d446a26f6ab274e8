"""Turn labels that are values into what is written, so that a reader does not learn to drop zeros."""

from collections import Counter
from collections.abc import Sequence

import capsserve
from capsserve.evaluation.label_files import LabelledPicture
from capsserve.evaluation.label_values import agrees, nearest_spellings
from capsserve.evaluation.numbers import have_signs, read_labelled, without_signs
from capsserve.reading.template import Template

_MISREAD_SHARE = 0.05  # So few extra zeros in a column may be the reader's mistakes, which it must not be taught.


def as_written(labels: Sequence[LabelledPicture], template: Template | None) -> dict[LabelledPicture, str | None]:
    """For each label that is a value, the spelling nearest to what the shipped reader sees; None if that is unclear."""
    values = [label for label in labels if label.value]
    if not values:
        return {}
    reader = capsserve.load("numbers", device="cpu", precision="fp32")
    answers = read_labelled(reader, values, "auto" if template else "number", template)
    seen = [(label, label.value or "", answer.text or "") for label, answer in zip(values, answers, strict=True)]
    padded = Counter(label.field for label, value, text in seen if agrees(value, text) and _adds_zeros(label, text))
    counts = Counter(label.field for label in values)
    signed = {label.field for label in labels if have_signs([label])}
    texts: dict[LabelledPicture, str | None] = {}
    for label, value, text in seen:
        nearest = nearest_spellings(value, text)
        spelling = label.text if label.text in nearest or not text else nearest[0]
        if padded[label.field] > _MISREAD_SHARE * counts[label.field]:
            # A 42 that is read as 642 may be 042, or 42 beside a stray mark.
            is_unclear = len({len(without_signs(each)) for each in nearest}) > 1
        else:
            is_unclear = _adds_zeros(label, spelling)
        texts[label] = None if is_unclear else spelling if label.field in signed else without_signs(spelling)
    return texts


def _adds_zeros(label: LabelledPicture, text: str) -> bool:
    return len(without_signs(text)) > len(without_signs(label.text))


def spelling_notes(written: dict[LabelledPicture, str | None]) -> list[str]:
    notes = []
    if changed := [(label.text, text) for label, text in written.items() if text not in (None, label.text)]:
        example = "{} as {}".format(*changed[0])
        notes.append(f"labels are taken as values, and {len(changed):,} are learned as they are written: {example}")
    if unclear := [label.title for label, text in written.items() if text is None]:
        notes.append(
            f"{len(unclear):,} labels may have lost zeros and are not learned, such as that of {unclear[0]}: "
            "type the table's labels as they are written, in a column that is formatted as text"
        )
    return notes
