"""Learn with no labels: the surest readings of the moving average are the lessons for distorted copies of them."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from random import Random

import numpy as np
import torch

from capsserve.nn.networks import Network
from capsserve.prediction import Prediction
from capsserve.reading.alphabet import ALPHABET
from capsserve.reading.tables.formats import in_column_format
from capsserve.tensors import Floats, Outputs

from .batches import LineBatch
from .labelled_lines import LabelledLineSampler
from .own_pictures import OwnLine, OwnPictures, Reader
from .real_lines import LabelledLine

_SHARES = 0.6, 0.72, 0.82, 0.9  # Of the lines that are learned from, in each round of the run.
_LONGEST = 24  # Characters.
_MOST_ALIKE = 0.15  # The share of the lessons that one text may make up.
_ONE_FORMAT = 0.6  # From this share of numbers with one or two decimals, a missing point is taken to be unseen.
_LABELLED_COPIES = 2
_CHUNK = 16


class SelfTeaching:
    """A sampler. `lessons` are a part of the run's state: for each line its classes, and last whether signs count."""

    def __init__(
        self, pictures: OwnPictures, labelled: Sequence[LabelledLine], held_share: float, generated: float
    ) -> None:
        self.pictures, self._labelled, self._generated = pictures, labelled, generated
        self.held_out, self._lines = _held_out(pictures.lines, held_share)
        self.lessons = torch.full((len(self._lines), _LONGEST + 1), -1, dtype=torch.int8)
        self._sampler: LabelledLineSampler | None = None

    def before_step(self, step: int, steps: int, teacher: Network) -> None:
        starts = [1 + place * steps // len(_SHARES) for place in range(len(_SHARES))]
        if step not in starts:
            return
        answers = _in_their_formats(self._lines, self.pictures.read(reader_of(teacher), self._lines))
        ranked = sorted((index for index, each in enumerate(answers) if each), key=lambda at: -(answers[at] or (0,))[0])
        count, taught = math.ceil(_SHARES[starts.index(step)] * len(ranked)), Counter[str]()
        if not ranked and step > 1:  # The reader has broken down, which the end of the run will say.
            return
        self.lessons.fill_(-1)
        for index in ranked[:count]:
            _, text, with_signs = answers[index] or (0, "", False)
            taught[text] += 1
            if taught[text] <= max(3, _MOST_ALIKE * count):
                self.lessons[index, : len(text)] = torch.tensor([ALPHABET.index(each) for each in text])
                self.lessons[index, -1] = with_signs
        self._sampler = None

    def draw(self, size: int, generator: torch.Generator) -> LineBatch:
        if self._sampler is None:
            taught = [
                LabelledLine(
                    line.found.patch.pixels,
                    line.found.line,
                    "".join(ALPHABET[each] for each in text if each >= 0),
                    bool(with_signs),
                )
                for line, (*text, with_signs) in zip(self._lines, self.lessons.tolist(), strict=True)
                if with_signs >= 0
            ]
            self._sampler = LabelledLineSampler([*taught, *[*self._labelled] * _LABELLED_COPIES], self._generated)
        return self._sampler.draw(size, generator)


def reader_of(network: Network) -> Reader:
    device = next(network.parameters()).device

    @torch.no_grad()
    def read(windows: Floats) -> Outputs:
        parts = [network(chunk.to(device)) for chunk in torch.split(torch.from_numpy(windows), _CHUNK)]
        scores, poses = (np.concatenate([part[index].cpu().numpy() for part in parts]) for index in range(2))
        return {"scores": scores, "poses": poses}

    return read


def _held_out(lines: list[OwnLine], share: float) -> tuple[list[OwnLine], list[OwnLine]]:
    """Whole pages where there are enough, since a page's numbers share a writer."""
    pages = sorted({line.page for line in lines})
    keys = [line.page for line in lines] if share * len(pages) >= 2 else list(range(len(lines)))
    held = set(Random(0).sample(sorted(set(keys)), max(1, round(share * len(set(keys))))))
    return [line for line, key in zip(lines, keys, strict=True) if key in held], [
        line for line, key in zip(lines, keys, strict=True) if key not in held
    ]


def _in_their_formats(
    lines: Sequence[OwnLine], answers: Sequence[Prediction | None]
) -> list[tuple[float, str, bool] | None]:
    """Each line's confidence and text, and whether the signs in that are all that are written.

    The pictures of a folder, or one field on all of its pages, are often a column of one table.
    """
    columns: dict[str | None, dict[int, Prediction]] = defaultdict(dict)
    for index, (line, answer) in enumerate(zip(lines, answers, strict=True)):
        if answer and not answer.warnings and len(answer.text or "") <= _LONGEST:
            columns[line.field][index] = answer
    lessons: list[tuple[float, str, bool] | None] = [None] * len(lines)
    for column in columns.values():
        texts = [each.text or "" for each in column.values()]
        has_format = (
            np.mean([bool(set(text[-3:-1]) & set(".,")) and text[-1].isdigit() for text in texts]) > _ONE_FORMAT
        )
        weighed = (
            in_column_format([[each] for each in column.values()])
            if has_format
            else [[each] for each in column.values()]
        )
        for index, text, (best, *_) in zip(column, texts, weighed, strict=True):
            lessons[index] = (
                (best.confidence or 0.0, text, True)
                if best.text == text
                else (best.confidence or 0.0, "".join(filter(str.isdigit, text)), False)
            )
    return lessons
