"""Fetch MNIST, Fashion-MNIST or smallNORB into the user's cache, once."""

import gzip
import hashlib
import http.client
import io
import os
import sys
import urllib.request
import zlib
from pathlib import Path

from platformdirs import user_cache_path

from capsserve.atomic import write_atomically

from .datasets import DataError
from .smallnorb import STEMS

MIRROR_VARIABLE = "CAPSSERVE_DATA_MIRROR"

_HOMES = {
    "mnist": "https://ossci-datasets.s3.amazonaws.com/mnist",
    "fashion-mnist": "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com",
    "smallnorb": "https://cs.nyu.edu/~ylclab/data/norb-v1.0-small",
}
# SHA-256 of the unzipped files, because mirrors and distributions zip them anew.
CHECKSUMS = {
    "mnist": {
        "train-images-idx3-ubyte.gz": "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
        "train-labels-idx1-ubyte.gz": "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
        "t10k-images-idx3-ubyte.gz": "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
        "t10k-labels-idx1-ubyte.gz": "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
    },
    "fashion-mnist": {
        "train-images-idx3-ubyte.gz": "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
        "train-labels-idx1-ubyte.gz": "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
        "t10k-images-idx3-ubyte.gz": "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
        "t10k-labels-idx1-ubyte.gz": "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
    },
    # MD5 of the zipped files, which is what other readers of smallNORB publish.
    "smallnorb": {
        f"{STEMS['train']}-dat.mat.gz": "66054832f9accfe74a0f4c36a75bc0a2",
        f"{STEMS['train']}-cat.mat.gz": "23c8b86101fbf0904a000b43d3ed2fd9",
        f"{STEMS['train']}-info.mat.gz": "51dee1210a742582ff607dfd94e332e3",
        f"{STEMS['test']}-dat.mat.gz": "e4ad715691ed5a3a5f138751a4ceb071",
        f"{STEMS['test']}-cat.mat.gz": "5aa791cd7e6016cf957ce9bdb93b8603",
        f"{STEMS['test']}-info.mat.gz": "a9454f3864d7fd4bb3ea7fc3eb84924e",
    },
}
_MD5_DIGITS = 32
_MAX_BYTES = 256 * 2**20
_TIMEOUT_SECONDS = 30


def download(dataset: str) -> Path:
    """The folder that holds the data set's files. Only those missing or damaged are fetched."""
    folder = user_cache_path("capsserve", appauthor=False) / "datasets" / dataset
    mirror = os.environ.get(MIRROR_VARIABLE)
    home = f"{mirror.rstrip('/')}/{dataset}" if mirror else _HOMES[dataset]
    for name, checksum in CHECKSUMS[dataset].items():
        path, url = folder / name, f"{home}/{name}"
        if path.is_file() and _matches(path.read_bytes(), checksum):
            continue
        print(f"downloading {name} to {folder}", file=sys.stderr)
        content = _fetch(url)
        if not _matches(content, checksum):
            raise DataError(f"{url} does not match its checksum: try again, or give the files with --data")
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content)
    return folder


def _fetch(url: str) -> bytes:
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            content: bytes = response.read(_MAX_BYTES)
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = getattr(error, "reason", error)
        raise DataError(f"cannot download {url} ({cause}): give the files with --data") from error
    return content


def _matches(zipped: bytes, checksum: str) -> bool:
    if len(checksum) == _MD5_DIGITS:
        return hashlib.md5(zipped, usedforsecurity=False).hexdigest() == checksum
    try:
        return hashlib.sha256(gzip.GzipFile(fileobj=io.BytesIO(zipped)).read(_MAX_BYTES)).hexdigest() == checksum
    except (OSError, EOFError, zlib.error):
        return False
