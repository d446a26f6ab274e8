"""Errors and warnings about one picture. Their codes are stable, and listed in docs/pictures.md."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Notice:
    code: str
    message: str


class PictureError(Exception):
    """A picture cannot be read. `prepare` turns this into the picture's `error`, so callers never see it raised."""

    def __init__(self, code: str, cause: str) -> None:
        super().__init__(cause)
        self.code = code
