"""`capsserve explain`."""


def explain() -> None:
    raise NotImplementedError
