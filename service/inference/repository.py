"""A folder of numbered bundles, REPOSITORY/NAME/VERSION/, and how a change to one is noticed."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from capsserve.errors import UsageError

from ..settings import NAME

_VERSION = re.compile(r"[0-9]{1,18}")

Fingerprint = frozenset[tuple[str, int, int, int, int]]


class Version(NamedTuple):
    name: str
    number: str

    @property
    def fields(self) -> dict[str, str]:
        """As answers and logs name it."""
        return {"model": self.name, "model_version": self.number}


def list_versions(repository: Path) -> dict[Version, Path]:
    """Other names are passed over, so a version can be copied under one and then renamed."""
    try:
        models = [path for path in sorted(repository.iterdir()) if NAME.fullmatch(path.name) and path.is_dir()]
    except OSError as error:
        raise UsageError(f"cannot read the model repository {repository}: {error.strerror}") from error
    versions: dict[Version, Path] = {}
    for model in models:
        try:
            numbered = [path for path in model.iterdir() if _VERSION.fullmatch(path.name) and path.is_dir()]
        except FileNotFoundError:
            continue
        except OSError as error:
            raise UsageError(f"cannot read {model} in the model repository: {error.strerror}") from error
        versions |= {Version(model.name, path.name): path for path in sorted(numbered, key=lambda p: -int(p.name))}
    return versions


def fingerprint(folder: Path) -> Fingerprint:
    """Changes whenever a file is added, written, replaced, removed or made readable."""
    files = set()
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            with suppress(OSError):
                status = path.stat()
                files.add((str(path), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return frozenset(files)
