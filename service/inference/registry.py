"""The models and templates that a worker serves, kept in step with the model repository."""

import gc
import logging
import os
import time
import weakref
from dataclasses import dataclass
from pathlib import Path

from capsserve.backends.base import one_line
from capsserve.backends.onnx.sessions import return_freed_memory
from capsserve.errors import BundleError, CapsserveError, UsageError
from capsserve.images.notices import hide_pillows_size_warning
from capsserve.model import Model
from capsserve.model_store import name_in_tag
from capsserve.reading.template import read_template

from ..errors import Refusal
from ..monitoring import metrics
from ..settings import Settings, split_name
from .loading import load_model
from .offload import Offload
from .repository import Fingerprint, Version, fingerprint, list_versions
from .served import ServedModel

_ONLY_VERSION = "1"  # Of a model that is not from the repository.
_USUAL_DEFAULT = "digits"
_RETRY_SECONDS = 60  # Loading can also fail for reasons that pass, such as a full GPU.
_GONE = "its files are gone: it serves as it was loaded, until another version loads"

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entry:
    """A version that is known. With both a model and a problem, its files went bad or away after it was loaded."""

    served: ServedModel | None
    problem: str = ""
    files: Fingerprint | None = None  # None for a model that is not from the repository.
    tried_at: float = 0.0


class Registry:
    """Requests read it while `refresh` runs in another thread, so its tables are replaced and never changed."""

    def __init__(self, settings: Settings, offload: Offload) -> None:
        hide_pillows_size_warning()
        self._settings, self._offload = settings, offload
        self.templates = {name: read_template(Path(path).expanduser()) for name, path in settings.templates.items()}
        self.entries: dict[Version, Entry] = {}
        self._loaded: dict[str, dict[str, ServedModel]] = {}  # By name, then by version with the highest first.
        self._retired: list[weakref.ref[Model]] = []
        self._listing_problem = self._default = ""
        self._load_named()
        self._named = frozenset(self._loaded)
        if settings.model_repository:
            self._follow(list_versions(settings.model_repository))
        if not self._loaded:
            cause = next((entry.problem for entry in self.entries.values()), "put a bundle in NAME/VERSION/ under it")
            raise UsageError(f"the model repository {settings.model_repository} holds no model that loads: {cause}")
        usual = _USUAL_DEFAULT if _USUAL_DEFAULT in self._loaded and not self._named else self.names[0]
        self._default = settings.default_model or usual
        if self._default not in self._loaded:
            raise UsageError(f"the default model {self._default!r} is not loaded: choose from {', '.join(self.names)}")

    @property
    def names(self) -> list[str]:
        """The default model comes first."""
        return sorted(self._loaded, key=lambda name: name != self._default)

    @property
    def default(self) -> ServedModel:
        return self.get(self._default)

    def versions(self, name: str) -> list[str]:
        return list(self._loaded.get(name, ()))[::-1]

    def get(self, name: str, version: str = "") -> ServedModel:
        """A request only picks among the loaded models: its name is never a path."""
        if (versions := self._loaded.get(name)) is None:
            raise Refusal("unknown_model", f"unknown model {name!r}: this server has {', '.join(self.names) or 'none'}")
        if (served := versions.get(version or next(iter(versions)))) is None:
            raise Refusal("unknown_model", f"model {name} has no version {version!r}: it has {', '.join(versions)}")
        return served

    def refresh(self) -> None:
        """Load what is new in the repository, drop what has gone, and free what no request holds any more."""
        assert self._settings.model_repository
        try:
            self._follow(list_versions(self._settings.model_repository))
            self._listing_problem = ""
        except UsageError as error:  # Storage that is away for a moment must not unload anything.
            if str(error) != self._listing_problem:
                _log.error("%s", error)
            self._listing_problem = str(error)
        if self._retired:
            gc.collect()
            self._retired = [model for model in self._retired if model()]
            return_freed_memory()

    def unload(self) -> None:
        for version in self.entries:
            self._replace(version, None)

    def _load_named(self) -> None:
        folders: dict[str, Path] = {}
        for given, wanted in map(split_name, dict.fromkeys(self._settings.named_models)):
            model = load_model(wanted, self._settings)
            name = given or name_in_tag(wanted) or model.manifest.name
            if name in folders:
                raise UsageError(
                    f"{folders[name]} and {model.bundle.folder} are both named {name!r}: "
                    "give one another name, as in --model NAME=PATH"
                )
            folders[name], version = model.bundle.folder, Version(name, _ONLY_VERSION)
            self._replace(version, Entry(ServedModel(model, version, self._settings, self._offload)))

    def _follow(self, found: dict[Version, Path]) -> None:
        for version, folder in found.items():
            if version.name in self._named:
                continue
            entry, files = self.entries.get(version, Entry(None)), fingerprint(folder)
            if files != entry.files or (entry.problem and time.monotonic() > entry.tried_at + _RETRY_SECONDS):
                self._replace(version, self._attempt(version, folder, files, entry))
        # Afterwards, so that a model is never without a version while one takes another's place.
        gone = [each for each in self.entries if each not in found and each.name not in self._named]
        for version in sorted(gone, key=lambda each: int(each.number)):
            served = self.entries[version].served
            self._replace(version, Entry(served, _GONE) if served and self._is_needed(version, found) else None)
        if shadowed := self._named & {version.name for version in found}:
            raise UsageError(f"{min(shadowed)!r} is both a --model and in the model repository: rename one")

    def _is_needed(self, gone: Version, found: dict[Version, Path]) -> bool:
        """An empty mount unloads nothing. A model's last version goes only with its folder, and the default's never."""
        assert self._settings.model_repository
        has_folder = os.path.isdir(self._settings.model_repository / gone.name)  # noqa: PTH112 - it never raises.
        is_wanted = has_folder or gone.name == self._default
        return not found or (is_wanted and self.versions(gone.name) == [gone.number])

    def _attempt(self, version: Version, folder: Path, files: Fingerprint, before: Entry) -> Entry:
        try:
            model = load_model(folder, self._settings)
            if fingerprint(folder) != files:
                raise BundleError(f"bundle {folder} changed while it was loaded")
            return Entry(ServedModel(model, version, self._settings, self._offload), "", files)
        except Exception as error:  # Whatever a bundle does to a runtime, the other versions go on serving.
            problem = str(error) if isinstance(error, CapsserveError) else f"{type(error).__name__}: {one_line(error)}"
            return Entry(before.served, problem, files, time.monotonic())

    def _replace(self, version: Version, entry: Entry | None) -> None:
        before = self.entries.get(version, Entry(None))
        self.entries = {key: each for key, each in (self.entries | {version: entry}).items() if each}
        loaded: dict[str, dict[str, ServedModel]] = {name: {} for name, _ in self.entries}
        for (name, number), each in sorted(self.entries.items(), key=lambda item: -int(item[0].number)):
            if each.served:
                loaded[name][number] = each.served
        self._loaded = {name: versions for name, versions in loaded.items() if versions}

        after = entry or Entry(None)
        metrics.note_load_problem(*version, bool(after.problem))
        if after.problem and after.problem != before.problem:
            _log.error("a model version cannot be loaded", extra={"fields": version.fields | {"cause": after.problem}})
        if before.served is not after.served:
            for served, serving in ((before.served, False), (after.served, True)):
                if served:
                    served.metrics.note_serving(serving)
                    _log.info("model loaded" if serving else "model unloaded", extra={"fields": served.identity})
            self._retired += [weakref.ref(before.served.model)] if before.served else []
