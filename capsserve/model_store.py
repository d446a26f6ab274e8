"""Bundles in BentoML's model store, where a tag such as `mine:latest` names them."""

import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from .errors import UnknownModelError, UsageError

# A name of one letter would be a drive on Windows.
_TAG = re.compile(r"([a-z0-9][a-z0-9._-]+):[a-z0-9][a-z0-9._-]*")


def name_in_tag(model: str) -> str | None:
    """None unless it is a tag."""
    return match[1] if (match := _TAG.fullmatch(model)) and not os.path.lexists(model) else None


def stored_folder(tag: str) -> Path:
    import bentoml  # It takes longer to import than a picture takes to read.

    try:
        return Path(bentoml.models.get(tag).path)
    except (bentoml.exceptions.BentoMLException, ValueError) as error:
        raise UnknownModelError(
            f"unknown model {tag!r}: it is no folder, and not in BentoML's model store (see capsserve store --help)"
        ) from error


def store_files(folder: Path, files: Iterable[str], name: str) -> str:
    """Returns the new tag. Without a version in `name`, BentoML makes one."""
    import bentoml

    if not _TAG.fullmatch(name if ":" in name else f"{name}:1") or name.endswith(":latest"):
        raise UsageError(f"{name!r} is no NAME or NAME:VERSION: use small letters, digits, dots and dashes, not latest")
    try:
        with bentoml.models.create(name) as stored:
            for file in files:
                (target := Path(stored.path, file)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(folder / file, target)
    except (bentoml.exceptions.BentoMLException, ValueError) as error:
        raise UsageError(f"cannot store the model as {name}: {error}") from error
    return str(stored.tag)
