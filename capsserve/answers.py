"""From a network's outputs to predictions: for one digit or a pair, for a row, and for a page of fields."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .decisions import NO_DIGIT, decide
from .images.notices import DOUBTFUL, Notice, not_a_digit, too_many_digits
from .images.prepare import Prepared
from .images.settings import MAX_ROW_DIGITS
from .manifest import Manifest
from .options import ReadOptions
from .prediction import Prediction, rounded
from .rows import Reading, Reconstruct, best_chain, read_pieces
from .template import Region, Template
from .tensors import Floats, Outputs
from .uncertainty import spread

_NO_INK = Notice("no_ink", "the picture looks empty, so the digits that were asked for are a guess")


@dataclass(frozen=True)
class Answerer:
    manifest: Manifest
    reconstruct: Reconstruct
    draws: Callable[[Floats], Floats]
    options: ReadOptions

    def answer(self, pictures: Sequence[Prepared], outputs: Outputs, length: int | None = None) -> list[Prediction]:
        readable = [picture for picture in pictures if not picture.error]
        if not readable:
            answers = []
        elif self.options.template:
            answers = self._pages(readable, outputs, self.options.template)
        elif self.options.digits == "row":
            answers = self._rows(readable, outputs, length)
        else:
            answers = self._digits(readable, outputs)
        answered = iter(answers)
        return [Prediction(each.source, error=each.error) if each.error else next(answered) for each in pictures]

    def _digits(self, pictures: list[Prepared], outputs: Outputs) -> list[Prediction]:
        manifest, options = self.manifest, self.options
        blank = np.array([picture.blank for picture in pictures], bool)
        decisions = decide(outputs["scores"], options.digits, manifest.digit_counts, manifest.calibration, blank)
        found = decisions.digits.tolist(), rounded(decisions.confidence), rounded(outputs["scores"]), outputs["poses"]
        predictions = []
        for picture, chosen, confidence, scores, poses in zip(pictures, *found, strict=True):
            digits = [digit for digit in chosen if digit != NO_DIGIT]
            confidence, warnings = min(confidence, picture.max_confidence), picture.warnings
            if picture.blank and digits:
                confidence, warnings = 0.0, (*warnings, _NO_INK)
            predictions.append(
                Prediction(
                    source=picture.source,
                    digits=digits,
                    labels=[manifest.labels[digit] for digit in digits],
                    boxes=[list(picture.box) for _ in digits],
                    confidence=confidence,
                    scores=scores,
                    warnings=[*warnings, *confidence_warnings(confidence, options)],
                    uncertainty=self._uncertainty(picture.inputs) if options.uncertainty else None,
                    poses=poses.copy() if options.poses else None,
                    reconstructions=self.reconstruct(poses, digits) if options.reconstructions else None,
                    crop=picture.inputs[0] if options.crop else None,
                )
            )
        return predictions

    def _rows(self, pictures: list[Prepared], outputs: Outputs, length: int | None) -> list[Prediction]:
        pieces = [piece for picture in pictures for piece in picture.pieces]
        inputs = np.concatenate([picture.inputs for picture in pictures])
        readings = iter(read_pieces(pieces, inputs, outputs, self.manifest, self.reconstruct))
        chains = [best_chain(each.pieces, [next(readings) for _ in each.pieces], length) for each in pictures]
        return [self._row(each, *chain, inputs, outputs) for each, chain in zip(pictures, chains, strict=True)]

    def _row(
        self, picture: Prepared, chain: Reading, confidence: float, inputs: Floats, outputs: Outputs
    ) -> Prediction:
        if len(chain.digits) > MAX_ROW_DIGITS:
            return Prediction(picture.source, error=too_many_digits().about(picture.source))
        options = self.options
        digits, rows = [digit.index for digit in chain.digits], [digit.row for digit in chain.digits]
        labels = [self.manifest.labels[digit] for digit in digits]
        signs = sorted((*picture.signs, *chain.signs))
        confidence = round(min(confidence, picture.max_confidence, DOUBTFUL if signs else 1.0), 6)
        sign_warnings = [not_a_digit(signs, [digit.box for digit in chain.digits])] if signs else []
        return Prediction(
            source=picture.source,
            digits=digits,
            labels=labels,
            boxes=[list(digit.box) for digit in chain.digits],
            confidence=confidence,
            scores=rounded(outputs["scores"][rows].max(axis=0, initial=0)),
            warnings=[*picture.warnings, *sign_warnings, *confidence_warnings(confidence, options)],
            text="".join(labels),
            digit_confidences=[round(digit.confidence, 6) for digit in chain.digits],
            uncertainty=self._uncertainty(inputs[rows]) if options.uncertainty else None,
            poses=outputs["poses"][rows, digits] if options.poses else None,
            reconstructions=self.reconstruct(outputs["poses"][rows], digits) if options.reconstructions else None,
            crop=_side_by_side(inputs, rows) if options.crop else None,
        )

    def _pages(self, pictures: list[Prepared], outputs: Outputs, template: Template) -> list[Prediction]:
        # Each region is answered for all the pictures at once.
        sizes = [len(field.inputs) for picture in pictures for field in picture.fields]
        regions = np.repeat(np.arange(len(sizes)) % len(template.regions), sizes)
        columns = []
        for index, region in enumerate(template.regions):
            answerer = replace(self, options=replace(self.options, digits=region.digits, template=None))
            own: Outputs = {"scores": outputs["scores"][regions == index], "poses": outputs["poses"][regions == index]}
            answers = answerer.answer([picture.fields[index] for picture in pictures], own, region.length)
            columns.append([self._field(answer, region) for answer in answers])
        names = [region.name for region in template.regions]
        pages = (dict(zip(names, fields, strict=True)) for fields in zip(*columns, strict=True))
        return [self._page(picture, fields) for picture, fields in zip(pictures, pages, strict=True)]

    def _field(self, answer: Prediction, region: Region) -> Prediction:
        answer = replace(answer, text="".join(answer.labels))
        if answer.confidence is None or region.length in (None, len(answer.digits)):
            return answer
        notice = Notice("wrong_length", f"{len(answer.digits)} digits were found where {region.length} were expected")
        confidence = min(answer.confidence, DOUBTFUL)
        warnings = [warning for warning in answer.warnings if warning.code != "low_confidence"]
        warnings += [notice, *confidence_warnings(confidence, self.options)]
        return replace(answer, confidence=confidence, warnings=warnings)

    def _page(self, picture: Prepared, fields: dict[str, Prediction]) -> Prediction:
        confidence = round(math.prod(field.confidence or 0.0 for field in fields.values()), 6)
        notices = [
            Notice(notice.code, f"{name}: {notice.message}")
            for name, field in fields.items()
            for notice in ([field.error] if field.error else field.warnings)
        ]
        if all(notice.code != "low_confidence" for notice in notices):
            notices += confidence_warnings(confidence, self.options)
        scores = [[0.0] * len(self.manifest.labels), *(field.scores for field in fields.values() if field.scores)]
        uncertainties = [field.uncertainty or 0.0 for field in fields.values()]
        return Prediction(
            source=picture.source,
            confidence=confidence,
            scores=np.max(scores, axis=0).tolist(),
            warnings=[*picture.warnings, *notices],
            fields=fields,
            uncertainty=max(uncertainties) if self.options.uncertainty else None,
        )

    def _uncertainty(self, inputs: Floats) -> float:
        """Of the least certain of these images."""
        return round(float(spread(self.draws(inputs)).max()), 6) if len(inputs) else 0.0


def confidence_warnings(confidence: float, options: ReadOptions) -> list[Notice]:
    if options.min_confidence is None or confidence >= options.min_confidence:
        return []
    return [Notice("low_confidence", f"confidence {confidence:.4g} is below {options.min_confidence:g}")]


def _side_by_side(inputs: Floats, rows: list[int]) -> Floats:
    """What the model saw of each chosen piece, as one image."""
    seen = [inputs[row] for row in dict.fromkeys(rows)]
    return np.concatenate(seen, axis=-1) if seen else np.zeros(inputs.shape[1:], np.float32)
