"""Find, check and write model bundles: folders that hold a manifest, weights and graphs."""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from capsserve.atomic import write_atomically
from capsserve.errors import BundleError, UnknownModelError
from capsserve.model_store import name_in_tag, stored_folder
from capsserve.schema import first_problem

from .contents import graph_problem, weights_problem
from .manifest import FORMAT_VERSION, Manifest

MANIFEST_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"
PRETRAINED = Path(__file__).parents[1] / "pretrained"


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest

    @property
    def weights_path(self) -> Path:
        return self.folder / WEIGHTS_FILE

    @property
    def weights_sha256(self) -> str:
        return self.manifest.files[WEIGHTS_FILE]


def shipped_names() -> list[str]:
    return sorted(path.parent.name for path in PRETRAINED.glob(f"*/{MANIFEST_FILE}"))


def open_bundle(model: str | os.PathLike[str]) -> Bundle:
    """Open a model by its shipped name, path or tag, and check every file against its checksum and the manifest."""
    folder = _locate(model)
    manifest = read_manifest(folder)
    for name in [WEIGHTS_FILE, *(graph.file for graph in manifest.graphs)]:
        if name not in manifest.files:
            raise _damaged(folder, f"{MANIFEST_FILE} has no checksum for {name}")
    for name, checksum in manifest.files.items():
        if not (folder / name).is_file():
            raise _damaged(folder, f"{name} is missing")
        if sha256(folder / name) != checksum:
            raise _damaged(folder, f"{name} does not match its checksum")
    problems = (graph_problem(folder / graph.file, graph.role, manifest, WEIGHTS_FILE) for graph in manifest.graphs)
    if problem := weights_problem(folder / WEIGHTS_FILE) or next(filter(None, problems), None):
        raise _damaged(folder, problem)
    return Bundle(folder, manifest)


def companion_of(bundle: Bundle, name: str) -> str | Path:
    """The export of a shipped network that a GPU's bundle carries, unless this release ships other weights."""
    shipped = read_manifest(PRETRAINED / name).files[WEIGHTS_FILE]
    return bundle.folder / name if bundle.manifest.files.get(f"{name}/{WEIGHTS_FILE}") == shipped else name


def read_manifest(folder: Path) -> Manifest:
    try:
        document = json.loads((folder / MANIFEST_FILE).read_bytes())
    except FileNotFoundError:
        raise BundleError(f"{folder} is not a model bundle: it has no {MANIFEST_FILE}") from None
    except OSError as error:
        raise BundleError(f"cannot read {folder / MANIFEST_FILE}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise _damaged(folder, f"{MANIFEST_FILE} is not JSON ({error})") from error
    version = document.get("format_version") if isinstance(document, dict) else None
    if not isinstance(version, int) or version < 1:
        raise _damaged(folder, f"{MANIFEST_FILE} has no valid format_version")
    if version > FORMAT_VERSION:
        raise BundleError(
            f"bundle {folder} has format version {version}, newer than this release's {FORMAT_VERSION}: "
            "upgrade capsserve"
        )
    try:
        return Manifest.model_validate(document)
    except ValidationError as error:
        raise _damaged(folder, f"{MANIFEST_FILE}: {first_problem(error)}") from error


def seal_bundle(folder: Path, manifest: Manifest) -> Bundle:
    """Write the manifest, with a checksum for each file now under `folder` (usually a `staged_folder` draft)."""
    files = {path.relative_to(folder).as_posix(): sha256(path) for path in sorted(folder.rglob("*")) if path.is_file()}
    files.pop(MANIFEST_FILE, None)
    sealed = manifest.model_copy(update={"files": files})
    write_atomically(folder / MANIFEST_FILE, (sealed.model_dump_json(indent=2) + "\n").encode())
    return Bundle(folder, sealed)


def sha256(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise BundleError(f"cannot read {path}: {error.strerror}") from error


def _locate(model: str | os.PathLike[str]) -> Path:
    # A shipped name wins over a folder of that name, so the working directory cannot change what "digits" means.
    if isinstance(model, str) and model in shipped_names():
        return PRETRAINED / model
    path = Path(model).expanduser()
    if path.name == MANIFEST_FILE:
        path = path.parent
    if os.fspath(model) and os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises on an overlong name.
        return path.resolve()
    if isinstance(model, str) and name_in_tag(model):
        return stored_folder(model)
    raise UnknownModelError(
        f"unknown model {os.fspath(model)!r}: give a bundle's folder or one of {', '.join(shipped_names())}"
    )


def _damaged(folder: Path, cause: str) -> BundleError:
    return BundleError(f"bundle {folder} is damaged: {cause}; copy or export it again")
