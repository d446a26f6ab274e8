"""Give each page of a PDF or a TIFF an entry of its own, so that a run resumes within a file."""

from collections.abc import Generator, Iterable
from contextlib import closing
from functools import partial

from capsserve.images.pages import PAGED_SUFFIXES
from capsserve.reading.options import ReadOptions

from .decoding import count_file_pages
from .entries import Entry
from .isolation import Crash, IsolatedPool
from .listing import named_as_image


def with_pages(entries: Iterable[Entry], root: str, options: ReadOptions) -> Generator[Entry]:
    """Pages are counted in another process, which starts with the first file that may have some."""
    suffixes = PAGED_SUFFIXES if options.all_pages else (".pdf",)
    with closing(IsolatedPool(partial(count_file_pages, root, options), 1)) as pool:
        for entry in entries:
            count: int | Entry | Crash = 0
            if not entry.problem and (entry.path.lower().endswith(suffixes) or not named_as_image(entry.path)):
                [count] = pool.submit([entry]).result()
            if isinstance(count, Crash):
                yield entry._replace(problem=f"stopped its decoder ({count.cause})", error_code="decoder_crashed")
            elif isinstance(count, Entry):
                yield count
            elif count or (options.all_pages and not entry.problem):
                yield from map(entry.on_page, range(1, (count or 1) + 1))
            else:
                yield entry
