"""From entries to rows on one machine. The local runner is one `Scorer`; on Ray, each actor has one."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from capsserve.cpus import usable_cores
from capsserve.images.notices import Notice
from capsserve.model import Model, find_writing
from capsserve.prediction import Prediction
from capsserve.reading.batches import MOST_FIELDS
from capsserve.reading.field import FoundPage
from capsserve.reading.options import ReadOptions, is_line_mode
from capsserve.reading.pipeline import read_pages

from .decoding import search_entries
from .entries import Entry, ResultRow, as_text, in_groups
from .isolation import Crash, IsolatedPool, ask_parent

# A batch goes through the model at once, and is decoded in chunks. No bound depends on the machine or on timing,
# so every runner makes the same batches and gets the same roundings.
_BATCH_FILE_BYTES = 64 * 2**20
_FORMS_IN_BATCH = 32
_CHUNKS_IN_BATCH = 8
_CHUNK_BYTES = 4 * 2**20
_BATCHES_AHEAD = 2
MAX_DECODERS = 16  # More would find no chunk waiting.


@dataclass(frozen=True)
class Compute:
    """The choices that change how fast the rows come, and what they say only by rounding."""

    backend: str = "auto"
    device: str = "auto"
    threads: int | None = None
    workers: int | None = None
    precision: str = "auto"

    def load(self, model: str | Path) -> Model:
        return Model(model, self.backend, self.device, self.threads, self.precision)

    @property
    def decoders(self) -> int:
        return self.workers or min(self.threads or usable_cores(), MAX_DECODERS)


def in_batches(entries: Iterable[Entry], options: ReadOptions) -> Iterator[list[Entry]]:
    return in_groups(entries, _batch_files(options), _BATCH_FILE_BYTES)


def _batch_files(options: ReadOptions) -> int:
    return _FORMS_IN_BATCH if options.template or is_line_mode(options.digits) else MOST_FIELDS


def _crashed(entry: Entry, crash: Crash) -> Notice:
    return Notice("decoder_crashed", f"{entry.source} stopped its decoder ({as_text(crash.cause)})")


class Scorer:
    """Three stages run at once: decoding in processes, the model on one thread, and rows on the caller's."""

    def __init__(self, model: Model, root: str, options: ReadOptions, decoders: int) -> None:
        self._model = model
        self._options = options
        # On a CPU each process runs the finder itself. A GPU is shared, so they send their tiles here.
        is_local = (model.backend.name, model.backend.device) == ("onnxruntime", "cpu")
        finder = partial(find_writing, precision=model.precision) if is_local else ask_parent
        search = partial(search_entries, root, model.manifest, options, finder)
        self._decoders = IsolatedPool(search, decoders, answer=model.context(options).finder)
        self._inference = ThreadPoolExecutor(1)

    def score(self, batches: Iterable[list[Entry]]) -> Iterator[list[ResultRow]]:
        started: deque[tuple[list[Entry], Future[list[Prediction]]]] = deque()
        for batch in batches:
            chunks = in_groups(batch, _batch_files(self._options) // _CHUNKS_IN_BATCH, _CHUNK_BYTES)
            decoding = [self._decoders.submit(chunk) for chunk in chunks]
            started.append((batch, self._inference.submit(self._infer, batch, decoding)))
            if len(started) > _BATCHES_AHEAD:
                yield self._rows(*started.popleft())
        while started:
            yield self._rows(*started.popleft())

    def close(self) -> None:
        self._decoders.close()
        self._inference.shutdown(cancel_futures=True)

    def _infer(self, batch: list[Entry], decoding: list[Future[list[FoundPage | Crash]]]) -> list[Prediction]:
        results = (result for chunk in decoding for result in chunk.result())
        pages = (
            FoundPage(entry.source, error=_crashed(entry, result)) if isinstance(result, Crash) else result
            for entry, result in zip(batch, results, strict=True)
        )
        return self._model.complete(read_pages(pages, self._model.context(self._options)))

    def _rows(self, batch: list[Entry], inferred: Future[list[Prediction]]) -> list[ResultRow]:
        return list(map(ResultRow.of, batch, inferred.result()))
