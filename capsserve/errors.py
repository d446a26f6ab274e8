"""Errors that a user can fix. Each message is one line with the cause and, where there is one, the remedy."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager


class CapsserveError(Exception):
    """The base of every error that capsserve raises on purpose."""


class UsageError(CapsserveError, ValueError):
    """An option or argument has a value that cannot be used."""


class TensorError(UsageError):
    """A tensor has the wrong shape, type or values."""


class UnknownModelError(CapsserveError):
    """A name is neither a shipped model nor a bundle's path."""


class BundleError(CapsserveError):
    """A bundle is damaged, incomplete or from a newer release."""


class BackendError(CapsserveError):
    """A back end or device cannot run the model."""


class MissingExtraError(CapsserveError):
    """A feature needs an optional package that is not installed."""


class ExportError(CapsserveError):
    """A network cannot be exported, or the export does not match it."""


def needs_extra(extra: str, feature: str) -> AbstractContextManager[None]:
    """Turn a failed import into the command that installs what is missing."""
    return needs_module(f"run pip install 'capsserve[{extra}]' (in a checkout, pip install '.[{extra}]')", feature)


@contextmanager
def needs_module(remedy: str, feature: str = "this back end") -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(f"{feature} needs {error.name}, which is not installed: {remedy}") from error
