"""Cut a batch into the pieces that a back end runs, and join their results."""

from collections.abc import Iterable

import numpy as np

from capsserve.tensors import Floats, Outputs


def split(batch: Floats, size: int) -> list[Floats]:
    return [batch[start : start + size] for start in range(0, len(batch), size)]


def join(results: Iterable[Outputs]) -> Outputs:
    pieces = list(results)
    if len(pieces) == 1:
        return pieces[0]
    return {
        "scores": np.concatenate([piece["scores"] for piece in pieces]),
        "poses": np.concatenate([piece["poses"] for piece in pieces]),
    }


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def pad(piece: Floats, size: int) -> Floats:
    if len(piece) == size:
        return piece
    return np.concatenate([piece, np.zeros((size - len(piece), *piece.shape[1:]), np.float32)])


def padded_sizes(largest: int) -> list[int]:
    """The only batch sizes that a GPU sees, so that no request pays for tuning or capturing a new one."""
    return [4**power for power in range(largest.bit_length()) if 4**power < largest] + [largest]
