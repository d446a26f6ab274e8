"""Find the images in a folder, under an S3 prefix or in a list of paths."""

import heapq
import os
import stat
import sys
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path, PurePath

from capsserve.errors import CapsserveError, UsageError
from capsserve.images.files import HEADER_BYTES, image_format

from . import s3
from .entries import Entry, as_text
from .path_list import listed_paths

STANDARD_INPUT = "-"

_IMAGE_EXTENSIONS = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".heic", ".heif", ".hif", ".webp", ".tif", ".tiff", ".bmp", ".gif"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".avif", ".jp2", ".j2k", ".jpf", ".jpx", ".pdf"),
    # We cannot decode these, but they are pictures: each gets a row that says so.
    *(".jxl", ".psd", ".tga", ".dng", ".cr2", ".cr3", ".nef", ".arw"),
)


class Listing:
    """Iterate once, in no particular order; `skipped` then counts what was not an image, by extension."""

    def __init__(self, folder: str) -> None:
        s3.refuse_other_urls(folder)
        self.skipped: Counter[str] = Counter()
        self._given = folder
        self.only = ""  # The one file of the root that was asked for.
        self._own_files: Collection[str] = ()
        if folder == STANDARD_INPUT:
            if sys.stdin is None or sys.stdin.isatty():
                raise UsageError("- reads a list of paths from standard input: pipe one in, or give a folder")
            self.root = ""
        elif s3.is_url(folder):
            self.root = folder.rstrip("/")
        elif Path(folder).expanduser().is_file():
            self.root, self.only = os.path.split(os.path.abspath(Path(folder).expanduser()))  # noqa: PTH100 - a link keeps its name.
        else:
            self.root = _existing_folder(folder)

    def entries(self, own_files: Collection[str]) -> Iterator[Entry]:
        """List the input.

        `own_files` are the run's outputs, by real path. They may lie in the folder, and are never opened.
        """
        self._own_files = own_files
        found = False
        for entry in self._in_list() if not self.root else self._in_s3() if s3.is_url(self.root) else self._in_folder():
            found = True
            yield entry
        if not found:
            place = self._given if self.root else "the list on standard input"
            others = f"only {self.skipped.total():,} other files" if self.skipped else "it is empty"
            raise CapsserveError(f"{place} has no images: {others}")

    def _in_folder(self) -> Iterator[Entry]:
        if self.only:
            yield from filter(None, [self._file(locate(self.root, self.only), self.only, as_text(self.only))])
            return
        # Real folders come before links to folders, so one that can be reached both ways goes by its own name.
        queue = [(False, "", self.root)]
        visited: set[str] = set()
        while queue:
            linked, prefix, folder = heapq.heappop(queue)
            if folder in visited:
                continue
            visited.add(folder)
            try:
                with os.scandir(folder) as items:
                    for item in items:
                        name = prefix + item.name
                        if not _is_folder(item):
                            if entry := self._file(item.path, name, name):
                                yield entry
                        elif not item.is_symlink():
                            heapq.heappush(queue, (linked, f"{name}/", item.path))
                        elif not _leads_upwards(target := os.path.realpath(item.path), folder, self.root):
                            heapq.heappush(queue, (True, f"{name}/", target))
            except OSError as error:
                if not prefix:
                    raise CapsserveError(f"cannot list {self._given}: {error.strerror}") from error
                yield Entry(prefix, as_text(prefix), problem=f"is a folder that cannot be listed: {error.strerror}")

    def _in_list(self) -> Iterator[Entry]:
        for given, path in listed_paths(sys.stdin.buffer.read()):
            if s3.is_url(path) or not os.path.lexists(path):
                yield Entry(path, as_text(given))
            elif entry := self._file(path, path, given):
                yield entry

    def _in_s3(self) -> Iterator[Entry]:
        unsure: list[Entry] = []
        for name, size, modified in s3.list_objects(self.root):
            if f"{self.root}/{name}" in self._own_files:
                continue
            if named_as_image(name):
                yield Entry(name, name, size, modified)
            else:
                unsure.append(Entry(name, name, size, modified))
        headers = s3.read_many((f"{self.root}/{entry.path}" for entry in unsure), HEADER_BYTES)
        for entry, header in zip(unsure, headers, strict=True):
            if isinstance(header, Exception) or image_format(header):
                yield entry
            else:
                self._skip(entry.path)

    def _file(self, location: str, path: str, source: str) -> Entry | None:
        if location in self._own_files:
            return None
        is_named = named_as_image(path)
        try:
            status = os.stat(location)  # noqa: PTH116 - a Path for each file would double the cost of listing.
        except OSError as error:
            if is_named or isinstance(error, PermissionError):
                return Entry(path, as_text(source))
        else:
            if stat.S_ISREG(status.st_mode):
                if is_named or self._may_be_image(location):
                    return Entry(path, as_text(source), status.st_size, status.st_mtime_ns)
            elif is_named and not stat.S_ISDIR(status.st_mode):
                return Entry(path, as_text(source), problem="is a pipe, a socket or a device, not an image file")
        self._skip(path)
        return None

    def _may_be_image(self, location: str) -> bool:
        file = Path(location)
        # Closing any handle on the progress file would release this process's lock on it.
        if file.is_symlink() and str(file.resolve()) in self._own_files:
            return False
        try:
            with file.open("rb", buffering=0) as content:
                return image_format(content.read(HEADER_BYTES)) is not None
        except OSError:
            return True

    def _skip(self, path: str) -> None:
        name = PurePath(path)
        self.skipped["._*" if name.name.startswith("._") else as_text(name.suffix.lower()) or "no extension"] += 1


def locate(root: str, path: str) -> str:
    """Where an entry's bytes are: a local path or an S3 URL."""
    return f"{root}/{path}" if root else path


def _existing_folder(folder: str) -> str:
    path = Path(folder).expanduser()
    if not folder or not path.exists():
        raise CapsserveError(f"folder {folder!r} does not exist")
    if not path.is_dir():
        raise UsageError(
            f"{folder} is not a folder: read one image with capsserve predict, or a list with capsserve score - < LIST"
        )
    return str(path.resolve())


def named_as_image(path: str) -> bool:
    # macOS keeps a picture's attributes beside it, in ._NAME.
    return path.lower().endswith(_IMAGE_EXTENSIONS) and not path.rpartition("/")[2].startswith("._")


def _is_folder(item: os.DirEntry[str]) -> bool:
    try:
        return item.is_dir()
    except OSError:  # A link to itself.
        return False


def _leads_upwards(target: str, *folders: str) -> bool:
    """Following such a link would loop, and take in the folder's neighbours on the way."""
    return any(PurePath(folder).is_relative_to(target) for folder in folders)
