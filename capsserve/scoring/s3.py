"""Objects on S3, or on the compatible server that AWS_ENDPOINT_URL names."""

import functools
import os
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from capsserve.errors import CapsserveError, UsageError, needs_extra

_SCHEME = "s3://"
# A small object costs a round trip and little else, so many are asked for at once.
_PARALLEL_READS = 16
_RETRIES = 8  # With pauses that double, a request waits out some six seconds of "slow down".


def is_url(location: str) -> bool:
    return location.startswith(_SCHEME)


def refuse_other_urls(location: str) -> None:
    """Taken for a local path, gs://bucket/r.csv would quietly make a folder named `gs:`."""
    if re.match(r"\w{2,}://", location) and not is_url(location):
        raise UsageError(f"{location} is neither a local path nor an {_SCHEME} path: give one of those")


def list_objects(prefix: str) -> Iterator[tuple[str, int, int]]:
    """Each object's name below `prefix`, its size, and its time in nanoseconds."""
    with _failing_to("list", prefix):
        store, path = _open(prefix)
        objects = store.get_file_info(_arrow().FileSelector(path, recursive=True))
    for info in objects:
        if info.is_file:
            yield info.path.removeprefix(f"{path}/"), info.size, info.mtime_ns


def exists(url: str) -> bool:
    with _failing_to("reach", url):
        store, path = _open(url)
        return bool(store.get_file_info(path).type != _arrow().FileType.NotFound)


def read_many(urls: Iterable[str], max_bytes: int) -> Iterator[bytes | OSError | ValueError]:
    """The first `max_bytes` of each object, or why it cannot be read. A ValueError is a key that Arrow refuses."""
    with ThreadPoolExecutor(_PARALLEL_READS) as threads:
        yield from threads.map(functools.partial(_read, max_bytes=max_bytes), urls)


def download(url: str, file: Path) -> None:
    with _failing_to("read", url):
        store, path = _open(url)
        _arrow().copy_files(path, str(file), source_filesystem=store)


def upload(file: Path, url: str) -> None:
    """The object appears whole or not at all."""
    with _failing_to("write", url):
        store, path = _open(url)
        _arrow().copy_files(str(file), path, destination_filesystem=store)


def _read(url: str, max_bytes: int) -> bytes | OSError | ValueError:
    try:
        store, path = _open(url)
        with store.open_input_file(path) as file:
            return bytes(file.read(min(max_bytes, file.size())))
    except (OSError, ValueError) as error:
        return error


def _open(url: str) -> tuple[Any, str]:
    path = url.removeprefix(_SCHEME)
    bucket = path.partition("/")[0]
    if not bucket:
        raise UsageError(f"{url} names no bucket: write s3://BUCKET/PATH")
    return _store(bucket), path


@functools.cache
def _store(bucket: str) -> Any:
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    retries = _arrow().AwsDefaultS3RetryStrategy(_RETRIES)
    if endpoint is None:
        return _arrow().S3FileSystem(region=_arrow().resolve_s3_region(bucket), retry_strategy=retries)
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"
    return _arrow().S3FileSystem(region=region, endpoint_override=endpoint, retry_strategy=retries)


def _arrow() -> Any:
    with needs_extra("parquet", "an s3:// path"):
        import pyarrow.fs
    return pyarrow.fs


@contextmanager
def _failing_to(verb: str, url: str) -> Iterator[None]:
    try:
        yield
    except CapsserveError:
        raise
    except FileNotFoundError as error:
        raise CapsserveError(f"cannot {verb} {url}: it does not exist") from error
    except (OSError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise CapsserveError(f"cannot {verb} {url}: {cause} (check the path and the AWS_* settings)") from error
