"""The one way from files to answers.

    file -> pages -> [align to the template] -> find the writing -> fields -> read each field -> a Prediction

Python, the command line, the service, scoring and edge bundles all come through here. They differ only in where and
when they run the steps.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from ..images.decode import Decoded
from ..images.notices import PictureError, unforeseen_errors
from ..prediction import Prediction
from .assembly import assemble, gather_documents
from .batches import Answer, FieldBatch
from .context import Context
from .field import Field, FoundPage, Frame
from .form import open_form
from .kinds import KINDS, kind_for
from .sources import Source
from .steps import Pause, Steps
from .upright import upright


def read_files(files: Iterable[Sequence[Source]], context: Context) -> Steps[list[Prediction]]:
    """Takes the pages of each file, as `sources.pages_of` gives them. No file is opened before it is wanted."""
    numbers: list[list[int | None]] = []

    def pages() -> Iterator[Pause | FoundPage]:
        for file in files:
            numbers.append([source.page for source in file])
            for source in file:
                yield (pause := Pause(opening=source))
                yield find_fields(pause.opening or source, context)

    return gather_documents((yield from read_pages(pages(), context)), numbers, context)


def find_fields(source: Source, context: Context) -> FoundPage:
    """Needs only the finder, so decoding threads and processes can do it. A bad picture gets an `error`."""
    options = context.options
    try:
        with unforeseen_errors():
            decoded = Decoded(source.opened(), options.limits)
            if options.template:
                return open_form(decoded, options.template, source.name, context)
            whole = Field(kind_for(options.digits, context), options, Frame.of(decoded))
            return FoundPage(source.name, KINDS[whole.kind].find(decoded, whole, context), decoded.warnings)
    except PictureError as error:
        return FoundPage(source.name, error=error.about(source.name))


def read_pages(pages: Iterable[Pause | FoundPage], context: Context) -> Steps[list[Prediction]]:
    """The fields of all pages share batches, of bounded memory."""
    batch, read = FieldBatch(context), list[tuple[FoundPage, list[Answer]]]()
    for page in pages:
        if isinstance(page, Pause):
            yield page
            continue
        read.append((replace(page, fields=()), answers := list[Answer]()))
        for field in (yield from upright(page, context)).fields:
            batch.add(field, answers)
            if batch.is_full:
                yield from batch.read()
            if field.region:
                yield Pause()
        if batch.is_large:  # Its pixels are not to wait for the next page's.
            yield from batch.read()
    yield from batch.read()
    return [assemble(page, answers, context) for page, answers in read]
