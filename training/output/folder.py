"""The output folder of a run: one run at a time, and nothing overwritten unasked."""

import shutil
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from capsserve.errors import CapsserveError

from .checkpoints import CHECKPOINT_FILE

_LOCK_FILE = ".lock"
_DRAFTS = ".*.draft"


def claim_folder(out: Path, resume: bool, cleanup: ExitStack) -> bytes:
    """Hold `out` until `cleanup` closes. Returns the checkpoint to go on from, or nothing for a new run."""
    checkpoint = out / CHECKPOINT_FILE
    if checkpoint.is_file():
        if not resume:
            raise CapsserveError(f"{out} already holds a run: add --resume to go on with it, or choose another --out")
    elif out.exists() and (not out.is_dir() or set(out.iterdir()) - {out / _LOCK_FILE, *out.glob(_DRAFTS)}):
        cause = "has no checkpoint to resume from" if resume else "already exists"
        raise CapsserveError(f"{out} {cause}: choose another --out or remove it")

    made = [folder for folder in (out, *out.parents) if not folder.exists()]
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / _LOCK_FILE).acquire(timeout=0)
    except Timeout:
        raise CapsserveError(f"another run is training in {out}: stop it first, or choose another --out") from None
    cleanup.callback(_leave_no_trace_of_a_false_start, out, made)
    cleanup.enter_context(lock)
    for draft in out.glob(_DRAFTS):  # Left by a run that was killed while it wrote.
        shutil.rmtree(draft) if draft.is_dir() else draft.unlink()
    if not checkpoint.is_file():
        return b""
    if not (content := checkpoint.read_bytes()):
        raise CapsserveError(f"checkpoint {checkpoint} is damaged (it is empty): restore it or train in a new folder")
    return content


def _leave_no_trace_of_a_false_start(out: Path, made: list[Path]) -> None:
    if (out / CHECKPOINT_FILE).exists():
        return
    with suppress(OSError):
        (out / _LOCK_FILE).unlink(missing_ok=True)
        for folder in made:
            folder.rmdir()
