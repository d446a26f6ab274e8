def export() -> None:
    raise NotImplementedError


def bench() -> None:
    raise NotImplementedError
