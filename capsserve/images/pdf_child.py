"""The process in which PDFium runs. It ends itself when a page overruns its allowance, or its parent has gone."""

import math
import mmap
import os
import queue
import sys
import threading
import time
from collections.abc import Hashable
from contextlib import closing
from pathlib import Path
from typing import IO, Any

import pypdfium2

from .files import check_pixels, decoder_errors
from .notices import PictureError, no_such_page
from .paged_files import PagedFile, size_of
from .pdf_contents import Contents, contents_of
from .pdf_damage import check_contents
from .pdf_messages import OUT_OF_MEMORY, OUT_OF_TIME, Answer, PdfOrder, receive, send, write
from .pdf_resolution import pixels_per_point

# Processor time, so that a busy machine refuses no page that an idle one draws.
_SECONDS = 3.0
_SECONDS_PER_PICTURE_PIXEL = 1e-6  # JPEG 2000 is the slowest to decode.
_SECONDS_PER_PIECE = 1e-3  # A scanner may store each letter as a picture, and each is checked.
_MOST_PIECES = 20_000
_SECONDS_PER_FILE_BYTE = 1e-8
_BYTES = 2**29
_BYTES_PER_PIXEL = 32
_WATCH_SECONDS = 0.05

_OPEN_FILES = 4
_IDLE_SECONDS = 2.0  # Then files are closed, since Windows cannot move or delete an open one.
_CACHED_BYTES = 2**25  # PDFium keeps every picture's stored bytes until its file is closed.
_RETIRING_BYTES = 2**27  # The many small objects of a drawing are not given back to the system.


def serve() -> None:
    answers = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # Whatever a library prints must stay out of the answers.
    requests: queue.SimpleQueue[PdfOrder] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    files: dict[Hashable, _OpenFile] = {}
    allowance = _Allowance()
    try:
        while True:
            try:
                _answer(requests.get(timeout=_IDLE_SECONDS if files else None), files, allowance, answers)
            except queue.Empty:
                while files:
                    files.popitem()[1].document.close()
    finally:
        os._exit(1)


def _listen(requests: queue.SimpleQueue[PdfOrder]) -> None:
    """PDFium is called through ctypes, which lets other threads run."""
    try:
        while True:
            requests.put(receive(sys.stdin.buffer))
    finally:
        os._exit(0)


class _Allowance:
    """The time and the memory that one request may take."""

    def __init__(self) -> None:
        self._deadline = self._most_bytes = math.inf
        self._working = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def __enter__(self) -> None:
        self._deadline, self._most_bytes = time.process_time() + _SECONDS, _held_bytes() + _BYTES
        self._working.set()

    def __exit__(self, *_: object) -> None:
        self._working.clear()

    def add(self, seconds: float, memory: int) -> None:
        self._deadline += seconds
        self._most_bytes += memory

    def _watch(self) -> None:
        while self._working.wait():
            if time.process_time() > self._deadline:
                os._exit(OUT_OF_TIME)
            if _held_bytes() > self._most_bytes:
                os._exit(OUT_OF_MEMORY)
            time.sleep(_WATCH_SECONDS)


def _held_bytes() -> int:
    if sys.platform != "linux":  # The standard library cannot tell, so only the deadline bounds memory.
        return 0
    _, resident, of_files, *_ = map(int, Path("/proc/self/statm").read_bytes().split())
    return (resident - of_files) * mmap.PAGESIZE


class _OpenFile:
    def __init__(self, file: PagedFile) -> None:
        self.file, self.size = file, size_of(file)
        self.document = pypdfium2.PdfDocument(file)
        self.document.init_forms()  # Without this, what was typed into a form's fields is not drawn.
        self.cached_bytes = 0


def _answer(request: PdfOrder, files: dict[Hashable, _OpenFile], allowance: _Allowance, answers: IO[bytes]) -> None:
    if request.identity not in files and request.file is None:
        send(answers, None)
        return
    value = error = bitmap = None
    try:
        with allowance, decoder_errors(request.limits):
            value, bitmap = _work(request, files, allowance)
    except PictureError as problem:
        error = problem.code, str(problem)
    needed = sum(each.size for each in files.values() if isinstance(each.file, bytes))
    needed += len(bitmap.buffer) if bitmap else 0
    send(answers, Answer(value, error, retires=_held_bytes() - needed > _RETIRING_BYTES))
    if bitmap:
        with closing(bitmap):
            write(answers, bitmap.buffer)


def _work(request: PdfOrder, files: dict[Hashable, _OpenFile], allowance: _Allowance) -> tuple[Any, Any]:
    """The answer's value, and its bitmap if it has one."""
    try:
        opened = _open(request, files, allowance)
        count = len(opened.document)
        if request.task == "count":
            return count, None
        if not 1 <= request.number <= count:
            raise no_such_page(request.number, count)
        with closing(opened.document[request.number - 1]) as page, contents_of(page, opened.file) as contents:
            opened.cached_bytes += sum(picture.stored_bytes for picture in contents.pictures)
            return _measure_or_draw(request, page, contents, opened.file, allowance)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
            raise PictureError("encrypted_file", "is a PDF that needs a password: save a copy without one") from None
        raise PictureError("damaged_image", f"is a PDF that is cut short or damaged: {error}") from error


def _open(request: PdfOrder, files: dict[Hashable, _OpenFile], allowance: _Allowance) -> _OpenFile:
    opened = files.pop(request.identity, None)
    file = opened.file if opened else request.file
    assert file is not None
    allowance.add(size_of(file) * _SECONDS_PER_FILE_BYTE, size_of(file))
    if opened and opened.cached_bytes > _CACHED_BYTES:
        opened.document.close()
        opened = None
    if len(files) == _OPEN_FILES:
        files.pop(next(iter(files))).document.close()
    files[request.identity] = opened or _OpenFile(file)
    return files[request.identity]


def _measure_or_draw(
    request: PdfOrder, page: Any, contents: Contents, file: PagedFile, allowance: _Allowance
) -> tuple[Any, Any]:
    scale = pixels_per_point(contents) * (1 - 1e-6)  # The size is rounded up.
    width, height = (math.ceil(side * scale) for side in page.get_size())
    for size in (*(size for picture in contents.pictures for size in picture.sizes), (width, height)):
        check_pixels(*size, request.limits)
    picture_pixels = min(contents.picture_pixels, request.limits.max_pixels)
    pixels = max(width * height, picture_pixels)
    if request.task == "measure":
        return pixels, None
    pieces = min(len(contents.pictures), _MOST_PIECES)
    allowance.add(picture_pixels * _SECONDS_PER_PICTURE_PIXEL + pieces * _SECONDS_PER_PIECE, pixels * _BYTES_PER_PIXEL)
    check_contents(contents, file, request.limits)
    # Grey takes a quarter of the memory.
    mode, layout = ("L", pypdfium2.raw.FPDFBitmap_Gray) if contents.is_grey else ("RGB", pypdfium2.raw.FPDFBitmap_BGR)
    return (mode, width, height), page.render(scale, rev_byteorder=True, force_bitmap_format=layout)
