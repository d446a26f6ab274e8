"""`capsserve doctor`."""


def doctor() -> None:
    raise NotImplementedError
