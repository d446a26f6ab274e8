"""Give each page of a PDF or a TIFF an entry of its own, so that a run resumes within a file."""

from collections.abc import Generator, Iterable
from contextlib import closing
from functools import partial

from capsserve.images.pages import PAGED_SUFFIXES
from capsserve.reading.options import ReadOptions

from .decoding import number_pages
from .entries import Entry
from .isolation import Crash, IsolatedPool
from .listing import named_as_image


def with_pages(entries: Iterable[Entry], root: str, options: ReadOptions) -> Generator[Entry]:
    """Pages are counted in another process, which starts with the first file that may have some."""
    suffixes = (".pdf",) if options.pages == "first" else PAGED_SUFFIXES
    with closing(IsolatedPool(partial(number_pages, root, options), 1)) as pool:
        for entry in entries:
            numbers: list[int] | Entry | Crash = [1] if options.pages == "all" and not entry.problem else []
            if not entry.problem and (entry.path.lower().endswith(suffixes) or not named_as_image(entry.path)):
                [numbers] = pool.submit([entry]).result()
            if isinstance(numbers, Crash):
                yield entry._replace(problem=f"stopped its decoder ({numbers.cause})", error_code="decoder_crashed")
            elif isinstance(numbers, Entry):
                yield numbers
            else:
                yield from map(entry.on_page, numbers) if numbers else [entry]
