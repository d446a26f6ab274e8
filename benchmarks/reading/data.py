"""The folder that a benchmark is given."""

from argparse import ArgumentTypeError
from collections.abc import Callable
from pathlib import Path


def data_folder(*needed: str) -> Callable[[str], Path]:
    """An argument's type, which says what the folder lacks."""

    def checked(name: str) -> Path:
        if missing := [each for each in needed if not any(Path(name).glob(each))]:
            raise ArgumentTypeError(f"{name} has no {missing[0]}")
        return Path(name)

    return checked
