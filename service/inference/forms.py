"""Prepare a form in short steps: a template of a few kilobytes can ask for minutes of work."""

import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial

from capsserve.images.decode import Decoded
from capsserve.images.notices import unforeseen_errors
from capsserve.model import Model, find_writing
from capsserve.reading.batching import is_full, memory_of
from capsserve.reading.fields import FINEST_PAGE
from capsserve.reading.form import PreparedField, PreparedForm, open_form
from capsserve.reading.options import ReadOptions
from capsserve.reading.template import reference_content

from ..settings import MIB
from .decoding import Upload, decoding_memory
from .offload import LIGHT_BYTES, Offload

_TURN = 0.025  # Seconds of work on a form's fields, after which other requests get the thread.
_ALIGNMENT_BYTES = 96 * MIB  # Mostly the pyramids of SIFT.
# A page is shrunk by a whole factor, so the view that the fields are cut from has less than twice the finest side.
_LARGEST_VIEW_BYTES = 3 * (2 * FINEST_PAGE) ** 2


class OpenForm:
    """A page that is decoded and aligned. Its fields are prepared a few at a time."""

    def __init__(self, page: PreparedForm, fields: Iterator[PreparedField], memory: int, offload: Offload) -> None:
        self.page = page
        self._fields, self._memory, self._offload = fields, memory, offload

    async def next_fields(self) -> PreparedForm:
        """The page with its next fields, and with none once all have been taken."""
        return await self._offload.run(self._prepare_turn, self._memory)

    def _prepare_turn(self) -> PreparedForm:
        deadline, part = time.perf_counter() + _TURN, self.page
        with unforeseen_errors():
            for field in self._fields:
                part = replace(part, fields=(*part.fields, field))
                if time.perf_counter() > deadline or is_full(len(part.fields), memory_of(part)):
                    break
        return part


@asynccontextmanager
async def opened_form(upload: Upload, model: Model, options: ReadOptions, offload: Offload) -> AsyncIterator[OpenForm]:
    """Raises PictureError, as its steps do."""
    template = options.template
    assert template is not None

    def estimate() -> tuple[int, int]:
        reference = template.reference and reference_content(template.reference)
        aligning = _ALIGNMENT_BYTES + decoding_memory(reference, options) if reference else 0
        return decoding_memory(upload.content, options, upload.page), aligning

    def open_page() -> tuple[PreparedForm, Iterator[PreparedField]]:
        with unforeseen_errors():
            decoded = Decoded(upload.picture(options.limits), options.limits)
            finder = partial(find_writing, precision=model.precision)
            return open_form(decoded, template, model.manifest, options, finder, upload.name)

    decoding, aligning = await offload.run(estimate)
    kept = min(decoding, _LARGEST_VIEW_BYTES) + LIGHT_BYTES
    async with offload.keeping(kept):
        yield OpenForm(*await offload.run(open_page, decoding + aligning + 2 * LIGHT_BYTES), kept + MIB, offload)
