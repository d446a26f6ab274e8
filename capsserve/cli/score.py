"""`capsserve score`."""


def score() -> None:
    raise NotImplementedError
