"""A reading in steps. It asks for a network's outputs and is resumed with them, so its caller decides how to batch."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, NamedTuple, TypeVar

import numpy as np

from ..tensors import Floats, Outputs, slice_outputs
from .sources import Source

Role = Literal["symbols", "lines"]  # A model for single symbols, or the line reader.
Result = TypeVar("Result")


class NetworkCall(NamedTuple):
    network: Role
    images: Floats


@dataclass
class Pause:
    """Comes before work that needs no network. A server reserves memory here, lets others pass, or gives up."""

    # The page that is decoded next, or None before the next field of a form. A caller that has already learned why it
    # cannot be opened puts that here.
    opening: Source | None = None


Steps = Generator[NetworkCall | Pause, Outputs, Result]


class Stepper(Generic[Result]):
    """Holds a reading between its steps. `request` is None once `result` is there."""

    def __init__(self, steps: Steps[Result]) -> None:
        self._steps = steps
        self.request: NetworkCall | Pause | None = None
        self.result: Result

    def advance(self, outputs: Outputs | None = None) -> None:
        try:
            self.request = next(self._steps) if outputs is None else self._steps.send(outputs)
        except StopIteration as finished:
            self.request, self.result = None, finished.value


def complete(steps: Steps[Result], run: Callable[[NetworkCall], Outputs]) -> Result:
    stepper = Stepper(steps)
    stepper.advance()
    while (request := stepper.request) is not None:
        stepper.advance(run(request) if isinstance(request, NetworkCall) else None)
    return stepper.result


def together(readings: Sequence[Steps[Result]]) -> Steps[list[Result]]:
    """Take several readings at once, with their requests joined into batches. They do not pause."""
    if len(readings) == 1:
        return [(yield from readings[0])]
    steppers = [Stepper(steps) for steps in readings]
    for stepper in steppers:
        stepper.advance()
    while waiting := [(stepper, stepper.request) for stepper in steppers if isinstance(stepper.request, NetworkCall)]:
        network = min(request.network for _, request in waiting)  # Lines first: they lead to further symbols.
        batch = [(stepper, request.images) for stepper, request in waiting if request.network == network]
        outputs = yield NetworkCall(network, np.concatenate([images for _, images in batch]))
        start = 0
        for stepper, images in batch:
            stepper.advance(slice_outputs(outputs, start, start + len(images)))
            start += len(images)
    return [stepper.result for stepper in steppers]
