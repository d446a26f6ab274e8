"""JSON logs on standard error, one object to a line."""

import logging
import os
import threading
import traceback
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime

import orjson

_STANDARD_ERROR = 2
_OWN_LOGGERS = "capsserve.service"
_BACKLOG_LINES = 10_000
_WRITE_INTERVAL = 0.05
_ATOMIC_WRITE_BYTES = 4096  # Up to this size, a pipe does not mix the writes of several workers.


def log_line(level: str, message: str, **fields: object) -> bytes:
    entry = {"time": datetime.now(UTC), "level": level, "message": message, "pid": os.getpid(), **fields}
    return orjson.dumps(entry, option=orjson.OPT_APPEND_NEWLINE)


def write(lines: bytes) -> None:
    with suppress(OSError):  # A log reader that has gone is no reason to stop serving.
        while lines:
            lines = lines[os.write(_STANDARD_ERROR, lines) :]


class Log(logging.Handler):
    """Writes from its own thread: a stalled reader costs the oldest lines and never holds up a request."""

    def __init__(self) -> None:
        super().__init__()
        self._lines: deque[bytes] = deque(maxlen=_BACKLOG_LINES)
        self._closing = threading.Event()
        self._writer = threading.Thread(target=self._keep_writing, name="log", daemon=True)
        self._writer.start()

    def take_over_logging(self) -> None:
        """Make warnings and libraries' messages JSON too."""
        logging.captureWarnings(True)
        logging.getLogger().handlers = [self]
        self.addFilter(lambda record: record.levelno >= logging.WARNING or record.name.startswith(_OWN_LOGGERS))
        logging.getLogger(_OWN_LOGGERS).setLevel(logging.INFO)
        for name in ("bentoml", "uvicorn.error"):
            logging.getLogger(name).handlers = []
            logging.getLogger(name).propagate = True
        logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # It would quote bytes of bad uploads.

    def info(self, message: str, **fields: object) -> None:
        self._lines.append(log_line("info", message, **fields))

    def emit(self, record: logging.LogRecord) -> None:
        fields = {name: _encodable(value) for name, value in getattr(record, "fields", {}).items()}
        fields["logger"] = record.name
        if record.exc_info:
            fields["exception"] = _encodable("".join(traceback.format_exception(record.exc_info[1])))
        self._lines.append(log_line(record.levelname.lower(), _encodable(record.getMessage()), **fields))

    def close(self) -> None:
        self._closing.set()
        self._writer.join(timeout=1)
        super().close()

    def _keep_writing(self) -> None:
        closing = False
        while not closing:
            closing = self._closing.wait(_WRITE_INTERVAL)
            pending = b""
            while self._lines:
                line = self._lines.popleft()
                if len(pending) + len(line) > _ATOMIC_WRITE_BYTES:
                    write(pending)
                    pending = b""
                pending += line
            write(pending)


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
