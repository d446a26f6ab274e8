"""Read a recipe from TOML, apply overrides, and explain what is wrong with it."""

import dataclasses
import difflib
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args, get_type_hints

from pydantic import BaseModel, ValidationError

from capsserve.errors import UsageError

from .recipe import FORMAT_VERSION, Recipe

RECIPES = Path(__file__).parents[1] / "recipes"

# What other trainers call our keys, where the spelling gives no hint.
_SYNONYMS = {"lr": "rate", "learning_rate": "rate", "epochs": "steps", "ema": "averaging", "model": "architecture"}

Document = dict[str, Any]


def shipped_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(RECIPES.rglob("*.toml"))}


def load_recipe(recipe: str, overrides: Sequence[str] = ()) -> Recipe:
    """Read a recipe. `recipe` is a shipped name or a path; each override is `dotted.key=value`."""
    return _validated(_read(_locate(recipe, Path()), ()), overrides, recipe)


def overridden(recipe: Recipe, overrides: Sequence[str]) -> Recipe:
    return _validated(recipe.model_dump(mode="json"), overrides, recipe.name)


def _validated(document: Document, overrides: Sequence[str], recipe: str) -> Recipe:
    for override in overrides:
        _override(document, override)
    try:
        loaded = Recipe.model_validate(document)
    except ValidationError as error:
        raise UsageError(f"recipe {recipe}: {_explain(error, document)}") from None
    if loaded.start_from and not loaded.grow and any(override.startswith("architecture") for override in overrides):
        raise UsageError(f"fine-tuning keeps the architecture of {loaded.start_from}: leave out --set architecture")
    return loaded


def differences(before: Mapping[str, Any], after: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key in sorted({*before, *after}):
        old, new = before.get(key), after.get(key)
        if isinstance(old, Mapping) and isinstance(new, Mapping):
            yield from differences(old, new, f"{prefix}{key}.")
        elif old != new:
            yield f"{prefix}{key} was {old} and is now {new}"


def _locate(recipe: str, beside: Path) -> Path:
    if recipe in shipped_recipes():
        return shipped_recipes()[recipe]
    path = beside / Path(recipe).expanduser()
    if path.is_file():
        return path.resolve()
    listed = (name for name, path in shipped_recipes().items() if path.parent == RECIPES)  # Without the controls.
    raise UsageError(f"unknown recipe {recipe!r}: give a TOML file or one of {', '.join(listed)}")


def _read(path: Path, extended_by: tuple[Path, ...]) -> Document:
    if path in extended_by:
        raise UsageError(f"recipe {path} extends itself: remove one `extends`")
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise UsageError(f"recipe {path} is not valid TOML: {error}") from None
    version = document.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise UsageError(
            f"recipe {path} has format version {version}, newer than this release's {FORMAT_VERSION}: upgrade capsserve"
        )
    document.setdefault("name", path.stem)
    if "extends" not in document:
        return document
    parent = _read(_locate(str(document.pop("extends")), path.parent), (*extended_by, path))
    return _merged(parent, document)


def _merged(parent: Document, child: Document) -> Document:
    """Tables are merged, except that one of another `kind` replaces its parent's."""
    merged = parent | child
    for key, table in child.items():
        inherited = parent.get(key)
        both_tables = isinstance(table, dict) and isinstance(inherited, dict)
        if both_tables and table.get("kind") in (None, parent[key].get("kind")):
            merged[key] = _merged(parent[key], table)
    return merged


def _override(document: Document, override: str) -> None:
    key, equals, text = (part.strip() for part in override.partition("="))
    if not equals or not key:
        raise UsageError(f"--set {override!r} is not KEY=VALUE: write it like --set optimiser.rate=0.001")
    try:
        value = text if key in ("name", "description", "start_from") else tomllib.loads(f"value = {text}")["value"]
    except ValueError:
        value = text  # A bare word: the shell has taken its quotes.
    *parents, last = key.split(".")
    node: Any = document
    try:
        for part in parents:
            node = node[int(part)] if isinstance(node, list) else node.setdefault(part, {})
        node[int(last) if isinstance(node, list) else last] = value
    except (AttributeError, IndexError, TypeError, ValueError):
        raise UsageError(_unknown_key(key)) from None


def _explain(error: ValidationError, document: Document) -> str:
    # A misspelt key also makes the right one missing; the misspelling is the more useful to hear about.
    unknown = ("extra_forbidden", "unexpected_keyword_argument")
    problem = min(error.errors(), key=lambda found: found["type"] not in unknown)
    key = _written_key(problem["loc"], document)
    if problem["type"] in unknown:
        return _unknown_key(key)
    message = problem["msg"].removeprefix("Value error, ")
    return f"{key}: {message}" if key else message


def _written_key(location: Sequence[int | str], document: Document) -> str:
    """Pydantic's location without the name of the union member that it puts after a table with a `kind`."""
    parts, node = [], document
    for index, part in enumerate(location):
        try:
            node = node[part]  # type: ignore[index]
        except (KeyError, IndexError, TypeError):
            if index < len(location) - 1:
                continue
        parts.append(str(part))
    return ".".join(parts)


def _unknown_key(key: str) -> str:
    known = ["extends", *dict.fromkeys(_keys(Recipe, ""))]
    written = [part for part in key.split(".") if not part.isdigit()]
    plain = ".".join(_SYNONYMS.get(part, part) for part in written)

    def likeness(candidate: str) -> float:
        whole = difflib.SequenceMatcher(None, plain, candidate).ratio()
        return whole + 2 * difflib.SequenceMatcher(None, plain.split(".")[-1], candidate.split(".")[-1]).ratio()

    best = max((candidate for candidate in known if candidate != ".".join(written)), key=likeness)
    return f"unknown key {key!r}: did you mean {best!r}?"


def _keys(annotation: Any, prefix: str) -> Iterator[str]:
    fields: dict[str, Any] = {}
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = {name: field.annotation for name, field in annotation.model_fields.items()}
    elif isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
        fields = get_type_hints(annotation)
    for name, field in fields.items():
        yield prefix + name
        yield from _keys(field, f"{prefix}{name}.")
    for member in get_args(annotation):
        yield from _keys(member, prefix)
