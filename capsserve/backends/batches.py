"""Cut a batch into the pieces that a back end runs."""

from collections.abc import Callable

import numpy as np

from capsserve.tensors import Floats, Outputs


def run_in_pieces(batch: Floats, size: int, run: Callable[[Floats], Outputs]) -> Outputs:
    if len(batch) <= size:
        return run(batch)
    pieces = [run(batch[start : start + size]) for start in range(0, len(batch), size)]
    return {
        "scores": np.concatenate([piece["scores"] for piece in pieces]),
        "poses": np.concatenate([piece["poses"] for piece in pieces]),
    }


def padded_sizes(largest: int) -> list[int]:
    """The only batch sizes that a GPU sees, so that no request pays for tuning or capturing a new one."""
    return [4**power for power in range(largest.bit_length()) if 4**power < largest] + [largest]


def padded_size(count: int, largest: int) -> int:
    return next(size for size in padded_sizes(largest) if size >= count)
