"""`capsserve evaluate`."""


def evaluate() -> None:
    raise NotImplementedError
