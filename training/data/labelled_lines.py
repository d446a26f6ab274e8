"""A user's labelled numbers or forms, mixed with generated lines so that the reader forgets nothing."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

import torch

import capsserve
from capsserve.evaluation.datasets import DataError
from capsserve.evaluation.label_files import LabelledPicture, read_label_table
from capsserve.evaluation.labelled_pages import labelled_writing
from capsserve.evaluation.numbers import NumberResult, have_signs, measure
from capsserve.evaluation.progress_bar import with_progress
from capsserve.images.crops import cut_line
from capsserve.images.decode import Decoded
from capsserve.images.notices import PictureError
from capsserve.reading.alphabet import DIGITS, SIGNS
from capsserve.reading.template import Template, read_template

from ..config.recipe import LabelledData
from .batches import LineBatch
from .real_lines import LabelledLine, find_labelled_line, joined_batches, line_batch, varied_cut, worn
from .rehearsal import packaged_sources
from .spelling import as_written, spelling_notes
from .synthetic.line_samples import USUAL_WIDTH, WIDTHS, LineSampler


@dataclass(frozen=True)
class HeldOut:
    """Labelled pictures that are not trained on."""

    title: str
    labels: list[LabelledPicture]
    template: Template | None

    def read_by(self, model: Path) -> NumberResult:
        """Through the whole of `predict`, as they will be in use."""
        reader = capsserve.load(model, device="cpu", precision="fp32")
        [result], _ = measure([reader], self.title, self.labels, "auto" if self.template else "number", self.template)
        return result


@dataclass(frozen=True)
class LabelledLines:
    training: list[LabelledLine]
    validation: list[LabelledLine]
    held_out: HeldOut
    checksum: str
    skipped: tuple[str, ...]
    notes: tuple[str, ...]
    files: set[Path]  # All that have a label.


def open_labelled_lines(table: Path, settings: LabelledData) -> LabelledLines:
    template = read_template(Path(settings.template)) if settings.template else None
    given = read_label_table(table, template.number_names if template else ())
    labels, written = given.labels, as_written(given.labels, template)
    signed = {label.field for label in labels if have_signs([label])}
    lines: dict[LabelledPicture, LabelledLine | None] = {}
    skipped, checksum = list(given.skipped), hashlib.sha256()
    for label, writing in with_progress(labelled_writing(labels, template), len(labels), "reading pictures"):
        try:
            lines[label] = line = _find_line(label, writing, label.field in signed, written.get(label) or label.text)
        except PictureError as error:
            skipped.append(error.about(label.title).message)
        else:
            checksum.update(label.text.encode() + (line.patch.tobytes() if line else b"\0"))

    # By page: the fields of one page share a writer.
    pages = list(dict.fromkeys((label.path, label.page) for label, line in lines.items() if line))
    if len(pages) < 2:
        cause = f": {skipped[0]}" if skipped else ""
        raise DataError(f"{table} is too small to train on: it needs two pictures or more with writing in them{cause}")
    blank_pages = sorted({(label.path, label.page) for label in lines} - set(pages), key=str)
    random = Random(0)  # Not the recipe's seed: runs that differ in their seed are measured on the same pictures.
    held = {
        *random.sample(pages, min(len(pages) - 1, max(1, round(settings.validation * len(pages))))),
        *random.sample(blank_pages, round(settings.validation * len(blank_pages))),
    }
    held_labels = [label for label in lines if (label.path, label.page) in held]
    left_out = {*held_labels, *(label for label, text in written.items() if text is None)}
    if not (training := [line for label, line in lines.items() if line and label not in left_out]):
        raise DataError(f"{table} is too small to train on: {spelling_notes(written)[-1]}")
    return LabelledLines(
        training,
        [line for label in held_labels if (line := lines[label])],
        HeldOut(f"{table.name}, held out", held_labels, template),
        checksum.hexdigest(),
        tuple(skipped),
        (*given.notes, *spelling_notes(written)),
        {label.path.resolve() for label in labels},
    )


def _find_line(
    label: LabelledPicture, writing: Decoded | PictureError, with_signs: bool, written: str
) -> LabelledLine | None:
    """None if the reader would never be shown this label's writing, and so cannot learn from it."""
    if isinstance(writing, PictureError):
        raise writing
    if unknown := [character for character in label.text if character not in (*DIGITS, *SIGNS)]:
        raise PictureError("bad_label", f"has {unknown[0]!r} in its text: only digits and {''.join(SIGNS)} are read")
    return find_labelled_line(writing, written, with_signs)


class LabelledLineSampler:
    def __init__(self, lines: Sequence[LabelledLine], generated_share: float) -> None:
        self._lines = sorted(lines, key=lambda each: each.line.length / each.line.height)
        self._generated, self._generated_share = LineSampler(packaged_sources("train")), generated_share

    def draw(self, size: int, generator: torch.Generator) -> LineBatch:
        """Lines of about one length, so that little of the batch is padding."""
        random = Random(generator.initial_seed())
        middle, reach = random.randrange(len(self._lines)), max(size, len(self._lines) // 8)
        alike = self._lines[max(0, middle - reach) : middle + reach]
        typical = self._lines[middle]
        count = max(2, size * USUAL_WIDTH // max(WIDTHS[0], cut_line(typical.patch, typical.line)[0].shape[1]))
        generated = min(count - 1, round(count * self._generated_share))
        chosen = random.choices(alike, k=count - generated)
        parts = [line_batch(chosen, [worn(varied_cut(each, random), random) for each in chosen])]
        if generated:
            width = min(parts[0].images.shape[-1], WIDTHS[-1])
            parts.append(self._generated.lines([width] * generated, random))
        return LineBatch(*(tensor.to(generator.device) for tensor in joined_batches(parts)))
