"""A file that a run writes, here or on S3. A reader sees the whole of it or nothing."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from capsserve.atomic import staged_file
from capsserve.errors import CapsserveError, UsageError

from . import s3


class Destination:
    def __init__(self, name: str) -> None:
        s3.refuse_other_urls(name)
        self.name = name
        self.remote = s3.is_url(name)
        self.location = name if self.remote else os.path.realpath(Path(name).expanduser())
        if not self.remote and self.exists() and not Path(self.location).is_file():
            raise UsageError(f"{name} is a folder or a device: give a file's name")

    @property
    def draft_location(self) -> str:
        """The name is fixed, so the next run reuses what a killed one left. The progress lock makes that safe."""
        path = Path(self.location)
        return str(path.with_name(f".{path.name}.draft"))

    def exists(self) -> bool:
        return s3.exists(self.location) if self.remote else Path(self.location).exists()

    @contextmanager
    def local_copy(self) -> Iterator[Path]:
        if not self.remote:
            yield Path(self.location)
            return
        with tempfile.TemporaryDirectory(prefix="capsserve-") as folder:
            s3.download(self.location, Path(folder, "copy"))
            yield Path(folder, "copy")

    def make_folder(self) -> None:
        """Find out before the work, not after it, whether the file can be written."""
        if self.remote:
            return
        folder = Path(self.location).parent
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise CapsserveError(f"cannot make the folder for {self.name}: {error.strerror}") from error
        if not os.access(folder, os.W_OK):
            raise CapsserveError(f"cannot write {self.name}: its folder is read-only; choose another place")

    @contextmanager
    def staged(self) -> Iterator[Path]:
        """Yield a local path to write. It takes the destination's place if the block succeeds."""
        try:
            with (
                self._staged_remotely()
                if self.remote
                else staged_file(Path(self.location), Path(self.draft_location)) as draft
            ):
                yield draft
        except OSError as error:
            raise CapsserveError(
                f"cannot write {self.name}: {error.strerror or error}; "
                "the scores are kept, so fix that and run again with --resume"
            ) from error

    @contextmanager
    def _staged_remotely(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="capsserve-") as folder:
            yield Path(folder, "draft")
            s3.upload(Path(folder, "draft"), self.location)
