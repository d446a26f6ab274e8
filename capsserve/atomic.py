"""Write files and folders so that a reader, or a crash, sees the whole of them or nothing."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import CapsserveError


def write_atomically(path: Path, content: bytes) -> None:
    with staged_file(path, _hidden_sibling(path)) as draft:
        draft.write_bytes(content)


@contextmanager
def staged_file(path: Path, draft: Path) -> Iterator[Path]:
    """Yield `draft`, which becomes `path` if the block succeeds, and vanishes if it does not."""
    draft.unlink(missing_ok=True)
    try:
        yield draft
        _sync(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def require_vacant(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise CapsserveError(f"{folder} already exists: choose another folder or remove it")


@contextmanager
def staged_folder(folder: Path) -> Iterator[Path]:
    """Yield an empty draft that becomes `folder` if the block succeeds, and vanishes if it does not."""
    require_vacant(folder)
    folder = folder.resolve()
    # Missing parents are made last, so that a failure leaves none behind.
    outermost_new = next(path for path in (folder, *folder.parents) if path.parent.exists())
    draft = _hidden_sibling(outermost_new)
    draft.mkdir()
    try:
        yield draft
        for path in draft.rglob("*"):
            if path.is_file():
                _sync(path)
        folder.parent.mkdir(parents=True, exist_ok=True)
        if folder.exists():
            folder.rmdir()
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _hidden_sibling(path: Path) -> Path:
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}.draft")


def _sync(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())
