"""A folder of numbered bundles, REPOSITORY/NAME/VERSION/, and how a change to one is noticed."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from capsserve.bundle import MANIFEST_FILE
from capsserve.errors import UsageError

from ..settings import NAME

_VERSION = re.compile(r"[0-9]{1,18}")

Fingerprint = frozenset[tuple[str, int, int, int, bool, bytes]]


class Version(NamedTuple):
    name: str
    number: str

    @property
    def fields(self) -> dict[str, str]:
        """As answers and logs name it."""
        return {"model": self.name, "model_version": self.number}


def list_versions(repository: Path) -> dict[Version, Path]:
    """Other names are passed over, so a version can be copied under one and then renamed. So are emptied folders."""
    try:
        models = [path for path in sorted(repository.iterdir()) if NAME.fullmatch(path.name) and path.is_dir()]
    except OSError as error:
        raise UsageError(f"cannot read the model repository {repository}: {error.strerror}") from error
    versions: dict[Version, Path] = {}
    for model in models:
        try:
            numbered = [path for path in model.iterdir() if _VERSION.fullmatch(path.name) and _holds_files(path)]
        except FileNotFoundError:
            continue
        except OSError as error:
            raise UsageError(f"cannot read {model} in the model repository: {error.strerror}") from error
        versions |= {Version(model.name, path.name): path for path in sorted(numbered, key=lambda p: -int(p.name))}
    return versions


def _holds_files(folder: Path) -> bool:
    """A sync removes a version's files and leaves its folders. One that cannot be listed may be full."""
    unlisted: list[OSError] = []
    names = (name for _, _, names in os.walk(folder, onerror=unlisted.append) for name in names)
    return folder.is_dir() and (any(not name.startswith(".") for name in names) or bool(unlisted))


def fingerprint(folder: Path) -> Fingerprint:
    """Changes whenever a file is added, written, replaced, removed or made readable, but not with its owner."""
    files = set()
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            with suppress(OSError):
                status, readable = path.stat(), os.access(path, os.R_OK)
                # A copy can keep sizes and times. The manifest holds the checksums of the other files.
                manifest = path.read_bytes() if readable and path.name == MANIFEST_FILE else b""
                files.add((str(path), status.st_ino, status.st_size, status.st_mtime_ns, readable, manifest))
    return frozenset(files)
