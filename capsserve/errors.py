"""Errors that a user can fix. Each message is one line with the cause and, where there is one, the remedy."""

from collections.abc import Iterator
from contextlib import contextmanager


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


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Turn a failed import into the command that installs what is missing."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{feature} needs {error.name}, which is not installed: run pip install 'capsserve[{extra}]' "
            f"(in a checkout, pip install '.[{extra}]')"
        ) from error
