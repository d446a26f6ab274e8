def train() -> None:
    raise NotImplementedError


def experiment() -> None:
    raise NotImplementedError
