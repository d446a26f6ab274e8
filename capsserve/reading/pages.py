"""Read a list of pictures, or of all their pages, in batches of bounded memory."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from capsserve.images.decode import Picture
from capsserve.images.notices import PictureError
from capsserve.images.pages import split_pages
from capsserve.images.prepare import failed
from capsserve.images.tiles import Finder
from capsserve.prediction import Prediction
from capsserve.tensors import Outputs

from .batching import in_batches
from .context import Context
from .modes import PreparedPicture, preprocess, read_pictures
from .steps import Request, complete


def read_pages(
    pictures: Iterable[Picture], context: Context, finder: Finder, run: Callable[[Request], Outputs]
) -> list[Prediction]:
    numbers: list[int | None] = []

    def prepared() -> Iterator[PreparedPicture]:
        for picture in pictures:
            for number, page in _prepare_pages(picture, context, finder):
                numbers.append(number)
                yield page

    read = [each for batch in in_batches(prepared()) for each in complete(read_pictures(batch, context), run)]
    return [replace(each, page=number) if number else each for each, number in zip(read, numbers, strict=True)]


def _prepare_pages(picture: Picture, context: Context, finder: Finder) -> Iterator[tuple[int | None, PreparedPicture]]:
    manifest, options = context.manifest, context.options
    source = os.fsdecode(picture) if isinstance(picture, str | os.PathLike) else None
    try:
        pages: Sequence[Picture] = split_pages(picture, options.limits) if options.all_pages else ()
    except PictureError as error:
        yield None, failed(source, error.about(source), manifest.input_size)
        return
    for number, page in enumerate(pages or [picture], 1):
        yield number if options.all_pages else None, preprocess(page, manifest, options, finder, source)
