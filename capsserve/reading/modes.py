"""Hand each picture to the reader of its mode."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace

from capsserve.images.decode import Decoded, Picture
from capsserve.images.notices import Notice, PictureError, unforeseen_errors
from capsserve.images.prepare import Prepared, failed, prepare
from capsserve.images.tiles import Finder
from capsserve.prediction import Prediction

from .context import Context
from .digit import read_digits
from .form import PreparedForm, open_form, read_form
from .number import PreparedLine, prepare_line, read_number
from .options import ReadOptions
from .steps import Steps, together
from .traits import Traits

PreparedPicture = Prepared | PreparedLine | PreparedForm


def preprocess(
    picture: Picture, manifest: Traits, options: ReadOptions, finder: Finder, source: str | None
) -> PreparedPicture:
    if not options.reads_lines(manifest):
        size, preparation = manifest.input_size, manifest.preparation
        return prepare(picture, size, preparation, finder, raw=options.raw, limits=options.limits, source=source)
    if source is None and isinstance(picture, str | os.PathLike):
        source = os.fsdecode(picture)
    try:
        with unforeseen_errors():
            decoded = Decoded(picture, options.limits)
            if options.template:
                form, fields = open_form(decoded, options.template, manifest, options, finder, source)
                return replace(form, fields=tuple(fields))
            return prepare_line(decoded, finder, source)
    except PictureError as error:
        return failed(source, error.about(source), manifest.input_size)


def read_pictures(pictures: Sequence[PreparedPicture], context: Context) -> Steps[list[Prediction]]:
    """Single digits are decided as one array, since there the time for each picture counts most."""
    digits = [each for each in pictures if isinstance(each, Prepared) and not each.error]
    answers = (yield from read_digits(digits, context)) if digits else []
    answers += yield from together(
        [
            read_form(each, context) if isinstance(each, PreparedForm) else read_number(each, context)
            for each in pictures
            if not isinstance(each, Prepared)
        ]
    )
    answered = iter(answers)  # One call has one mode, so they are in order.
    return [
        Prediction(each.source, error=each.error) if isinstance(each, Prepared) and each.error else next(answered)
        for each in pictures
    ]


def image_count(picture: PreparedPicture) -> int:
    """About how many images for single symbols it stands for, as a measure of work and memory."""
    if isinstance(picture, PreparedForm):
        return sum(image_count(field.content) for field in picture.fields if not isinstance(field.content, Notice))
    if isinstance(picture, PreparedLine):
        return math.ceil(2 * picture.found.line.length / picture.found.line.height) if picture.found else 1
    return len(picture.inputs)
