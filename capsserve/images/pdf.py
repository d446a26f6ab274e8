"""Count, measure and draw the pages of a PDF.

PDFium is not thread-safe and cannot be interrupted, so each caller borrows a child process that runs `pdf_child`.
"""

import atexit
import importlib.util
import math
import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from PIL import Image

from .notices import PictureError
from .paged_files import PagedFile, identity
from .pdf_messages import OUT_OF_MEMORY, OUT_OF_TIME, Answer, PdfOrder, Task, fill, receive, send
from .settings import Limits

_MOST_IDLE = 8
_STRIP_PIXELS = 2**15
_OVERRUNS = {OUT_OF_TIME: "takes too long", OUT_OF_MEMORY: "takes too much memory"}
# Unlike multiprocessing, this never imports the caller's script, and works in a daemon process.
_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__package__}.pdf_child import serve; serve()"
_IMPORT_ROOT = Path(__file__).absolute().parents[__name__.count(".")]


def count_pdf_pages(file: PagedFile, limits: Limits) -> int:
    return int(_ask("count", file, 0, limits))


def pdf_page_pixels(file: PagedFile, number: int, limits: Limits) -> int:
    return int(_ask("measure", file, number, limits))


def open_pdf_page(file: PagedFile, number: int, limits: Limits) -> Image.Image:
    image: Image.Image = _ask("draw", file, number, limits)
    return image


def _ask(task: Task, file: PagedFile, number: int, limits: Limits) -> Any:
    request = PdfOrder(task, identity(file), number, limits)
    # A second try is for a child that was killed while it was idle.
    for take in (_children.borrow, _children.start):
        child = take()
        try:
            answer = child.ask(request, file.absolute() if isinstance(file, Path) else file)
            break
        except (EOFError, OSError):
            status = _children.stop(child)
        except BaseException:
            _children.stop(child)
            raise
        if status in _OVERRUNS:
            raise PictureError("page_too_complex", f"{_OVERRUNS[status]} to draw: save the PDF's pages as pictures")
    else:
        raise PictureError("preparation_failed", f"is a PDF whose drawing process ended with status {status}")
    if answer.retires:
        _children.stop(child)
    else:
        _children.give_back(child)
    if answer.error:
        raise PictureError(*answer.error)
    return answer.value


class _Child:
    def __init__(self) -> None:
        if importlib.util.find_spec("pypdfium2") is None:  # Only in an edge bundle: capsserve itself depends on it.
            raise PictureError("not_an_image", "is a PDF, which needs the pypdfium2 package")
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-c", _START, *map(str, sys.path), str(_IMPORT_ROOT)],
                bufsize=0,  # A buffer has a lock, which a fork would copy while it is held.
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C is for the parent to handle.
            )
        except OSError as error:
            raise PictureError("preparation_failed", f"is a PDF, and no process can start for it: {error}") from error
        assert self.process.stdin
        assert self.process.stdout
        self._requests, self._answers = self.process.stdin, self.process.stdout

    def ask(self, request: PdfOrder, file: PagedFile) -> Answer:
        send(self._requests, request)
        if (answer := receive(self._answers)) is None:  # It does not have the file open.
            send(self._requests, request._replace(file=file))
            answer = receive(self._answers)
        assert isinstance(answer, Answer)
        if request.task == "draw" and not answer.error:
            answer = answer._replace(value=self._receive_image(*answer.value))
        return answer

    def close_pipes(self) -> None:
        self._requests.close()
        self._answers.close()

    def _receive_image(self, mode: str, width: int, height: int) -> Image.Image:
        """A strip at a time, so that no second copy of a large page is made."""
        image, rows = Image.new(mode, (width, height), None), math.ceil(_STRIP_PIXELS / width)
        for top in range(0, height, rows):
            size = width, min(rows, height - top)
            strip = fill(self._answers, bytearray(math.prod(size) * Image.getmodebands(mode)))
            image.paste(Image.frombytes(mode, size, strip), (0, top))
        return image


class _Children:
    """Nobody waits for a child: when all are busy, another starts."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._all: set[_Child] = set()
        self._idle: list[_Child] = []
        atexit.register(self._stop_idle)
        if sys.platform != "win32":
            os.register_at_fork(
                before=self._lock.acquire, after_in_parent=self._lock.release, after_in_child=self._disown
            )

    def borrow(self) -> _Child:
        with self._lock:
            if self._idle:
                return self._idle.pop()
        return self.start()

    def start(self) -> _Child:
        with self._lock:
            self._all.add(child := _Child())
            return child

    def give_back(self, child: _Child) -> None:
        with self._lock:
            if len(self._idle) < _MOST_IDLE:
                self._idle.append(child)
                return
        self.stop(child)

    def stop(self, child: _Child) -> int:
        """Its exit status. A child ends as soon as its input closes, even in the middle of a page."""
        with self._lock:
            child.close_pipes()
            self._all.discard(child)
        with suppress(subprocess.TimeoutExpired):
            return child.process.wait(1)
        child.process.kill()
        return child.process.wait()

    def _stop_idle(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, []
        for child in idle:
            self.stop(child)

    def _disown(self) -> None:
        """A fork's copies of the pipes would mix up answers, and keep the children alive after their parent."""
        for child in self._all:
            child.close_pipes()
            child.process.poll()  # Finds that it is not ours to wait for.
        self._all, self._idle = set(), []
        self._lock.release()


_children = _Children()
