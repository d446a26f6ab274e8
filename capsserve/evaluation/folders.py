"""Read a folder of class subfolders, prepared by the same code that serving uses."""

import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from capsserve.bundle import sha256
from capsserve.cpus import usable_cores
from capsserve.images.settings import Preparation
from capsserve.images.symbol_inputs import symbol_input
from capsserve.model import find_writing

from .datasets import DataError, Labelled, index_names
from .progress_bar import with_progress

_IMAGE_SUFFIXES = {
    *(".png", ".jpg", ".jpeg", ".heic", ".heif", ".avif", ".webp", ".tif", ".tiff", ".jp2", ".bmp", ".gif", ".pgm")
}
_MAX_THREADS = 8  # Each may hold a whole decoded photo.


def read_class_folders(
    folder: Path, title: str, input_size: tuple[int, int, int], preparation: Preparation
) -> Labelled:
    files = class_files(folder)
    with ThreadPoolExecutor(min(_MAX_THREADS, usable_cores())) as pool:
        prepared = pool.map(
            lambda path: symbol_input(path, input_size, preparation, find_writing, any_mark=True), files
        )
        pictures = list(with_progress(prepared, len(files), "reading pictures"))
    # Notes and indexes lie among the pictures of many folders; only a file that should be a picture is reported.
    skipped = tuple(
        picture.error.message
        for path, picture in zip(files, pictures, strict=True)
        if picture.error and (picture.error.code != "not_an_image" or path.suffix.lower() in _IMAGE_SUFFIXES)
    )
    read = {path.relative_to(folder): each.inputs for path, each in zip(files, pictures, strict=True) if not each.error}
    if not read:
        cause = (
            skipped[0] if skipped else f"put each picture in a subfolder named for its class, such as {folder / '7'}"
        )
        raise DataError(f"{folder} holds no IDX files, npz files or readable pictures in class subfolders: {cause}")
    labels, names = index_names([_text(path.parts[0]) for path in read])
    sources = tuple(_text(path.as_posix()) for path in read)
    images = np.concatenate(list(read.values()))
    checksum = hashlib.sha256("".join(sha256(folder / path) for path in read).encode()).hexdigest()
    return Labelled(title, images, labels, names, sources, skipped, checksum)


def class_files(folder: Path) -> list[Path]:
    return [path for subfolder in _visible(folder) if subfolder.is_dir() for path in _files(subfolder)]


def _visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))


def _files(folder: Path) -> list[Path]:
    """Links to folders are followed only at the level of classes, so that none can lead in a circle."""
    entries = _visible(folder)
    nested = [file for path in entries if path.is_dir() and not path.is_symlink() for file in _files(path)]
    return [path for path in entries if not path.is_dir()] + nested


def _text(name: str) -> str:
    """A name that is not UTF-8 must still fit in JSON."""
    return os.fsencode(name).decode(errors="backslashreplace")
