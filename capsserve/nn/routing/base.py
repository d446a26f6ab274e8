"""What a capsule layer asks of a routing algorithm."""

from abc import ABC, abstractmethod

from torch import Tensor, nn


class Router(nn.Module, ABC):
    """Turns the votes of I children into J parent capsules of D dimensions.

    The sizes are given so that an algorithm can create its own parameters. The number of iterations is fixed,
    which lets export unroll the loop.
    """

    def __init__(self, children: int, parents: int, dimensions: int, iterations: int) -> None:
        super().__init__()
        self.child_count = children
        self.parent_count = parents
        self.dimensions = dimensions
        self.iterations = iterations

    @abstractmethod
    def forward(self, votes: Tensor, activations: Tensor) -> tuple[Tensor, Tensor]:
        """Votes [..., I, J, D] and child activations [..., I] to parent poses [..., J, D] and activations [..., J].

        The leading axes are the batch and, in a convolutional layer, the parent's position.
        """
