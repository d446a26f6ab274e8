"""What runs on a Ray node: one model, loaded once, scoring the batches that come to it."""

import json
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs
import ray

from capsserve import __version__
from capsserve.atomic import staged_folder
from capsserve.bundle import MANIFEST_FILE, sha256
from capsserve.errors import CapsserveError
from capsserve.reading.options import ReadOptions

from . import s3
from .entries import Entry, ResultRow
from .preparation import preparation_digest
from .scorer import Compute, Scorer

Columns = dict[str, Any]


@dataclass(frozen=True)
class Assignment:
    """All that an actor needs to know. It assumes nothing about the node, which may lack even the model."""

    version: str
    preparation: str
    root: str
    options: ReadOptions
    compute: Compute
    bundle_folder: Path
    bundle_sha256: str  # Of the manifest, which holds the checksums of the other files.
    bundle_files: "ray.ObjectRef[dict[str, bytes]]"


class ScoringActor:
    """A cause that the user can fix travels back as data: raised, it would arrive inside pages of Ray's tracebacks."""

    def __init__(self, assignment: Assignment) -> None:
        self._failure = ""
        try:
            _check_node(assignment)
            compute = assignment.compute
            model = compute.load(_bundle_on_this_node(assignment))
            self._scorer = Scorer(model, assignment.root, assignment.options, compute.decoders)
        except (CapsserveError, OSError) as error:
            self._failure = f"on Ray node {socket.gethostname()}: {error}"

    def __call__(self, columns: Columns) -> Columns:
        if self._failure:
            return {"rows": [""], "failure": [self._failure]}
        batches = [[Entry(*fields) for fields in json.loads(batch)] for batch in columns["entries"]]
        rows = [_pack_rows(rows) for rows in self._scorer.score(batches)]
        return {"rows": rows, "failure": [""] * len(rows)}


def pack_entries(batch: list[Entry]) -> dict[str, str]:
    """A whole batch is one row of the dataset, so Ray cannot regroup it. JSON's escapes carry any file name."""
    return {"entries": json.dumps(batch)}


def unpack_rows(result: dict[str, str]) -> list[ResultRow]:
    if result["failure"]:
        raise CapsserveError(result["failure"])
    return [ResultRow(path, code, prediction.encode()) for path, code, prediction in json.loads(result["rows"])]


def _pack_rows(rows: list[ResultRow]) -> str:
    return json.dumps([(row.path, row.error_code, row.prediction.decode()) for row in rows])


def _check_node(assignment: Assignment) -> None:
    root = assignment.root
    if assignment.version != __version__:
        raise CapsserveError(f"capsserve is {__version__}, not {assignment.version}: install the same on every node")
    if assignment.preparation != preparation_digest():
        raise CapsserveError("capsserve is another build, which prepares pictures differently: install the same on all")
    if root and not (s3.exists(root) if s3.is_url(root) else Path(root).is_dir()):
        raise CapsserveError(f"{root} is not there: mount it at the same path on every node, or keep it on S3")


def _bundle_on_this_node(assignment: Assignment) -> Path:
    manifest = assignment.bundle_folder / MANIFEST_FILE
    if manifest.is_file() and sha256(manifest) == assignment.bundle_sha256:
        return assignment.bundle_folder
    copy = platformdirs.user_cache_path("capsserve") / "bundles" / assignment.bundle_sha256
    if not copy.exists():
        try:
            with staged_folder(copy) as draft:
                for name, content in ray.get(assignment.bundle_files).items():
                    (draft / name).parent.mkdir(parents=True, exist_ok=True)
                    (draft / name).write_bytes(content)
        except (CapsserveError, OSError):
            if not copy.exists():  # Else another actor on this node was quicker.
                raise
    return copy
