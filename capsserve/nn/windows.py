"""The geometry of a capsule layer: which children each parent sees, and which parents compete for each child."""

from itertools import product

import torch
from torch import Tensor, nn


class Windows(nn.Module):
    """Unpadded windows over a grid of child capsules. A window has `taps` cells and feeds the parents at one position.

    A slot is one tap of one window. Where windows overlap, several slots read the same cell: they are rivals.
    """

    def __init__(self, grid: tuple[int, int], kernel: tuple[int, int], stride: int = 1) -> None:
        super().__init__()
        tops, lefts = (range(0, side - reach + 1, stride) for side, reach in zip(grid, kernel, strict=True))
        self._grid, self._kernel, self._stride = grid, kernel, stride
        self.parent_grid = len(tops), len(lefts)
        self.taps, self.positions = kernel[0] * kernel[1], len(tops) * len(lefts)
        slots = product(range(kernel[0]), range(kernel[1]), tops, lefts)
        cells = [(top + row) * grid[1] + left + column for row, column, top, left in slots]
        readers: dict[int, list[int]] = {}
        for slot, cell in enumerate(cells):
            readers.setdefault(cell, []).append(slot)
        self.cells_read = len(readers)

        # Each slot's rivals, itself among them. Short lists are filled up with repeats, which count for nothing.
        self._most = most = max(map(len, readers.values()))
        rivals = [slot for cell in cells for slot in (readers[cell] * most)[:most]]
        counted = [[[float(index < len(readers[cell]))] for index in range(most)] for cell in cells]
        self.cells = nn.Buffer(torch.tensor(cells), persistent=False)
        self.rivals = nn.Buffer(torch.tensor(rivals), persistent=False)
        self.counted = nn.Buffer(torch.tensor(counted), persistent=False)

    def gather(self, capsules: Tensor) -> Tensor:
        """Gather each window's children: [types, entries, cells, N] to [types, taps, entries, positions, N]."""
        return torch.unflatten(capsules.index_select(2, self.cells), 2, (self.taps, self.positions)).transpose(1, 2)

    def convolve(self, weights: Tensor, capsules: Tensor) -> Tensor:
        """Sum each window: weights [I, outputs, entries] on [N, cells, entries, types] to [outputs, positions, N]."""
        kernels = torch.unflatten(weights, 0, (-1, *self._kernel)).permute(3, 4, 0, 1, 2).flatten(1, 2)
        images = torch.unflatten(capsules.flatten(2), 1, self._grid).permute(0, 3, 1, 2)
        return nn.functional.conv2d(images, kernels, stride=self._stride).flatten(2).permute(1, 2, 0)

    def even_shares(self, types: int, parents: int) -> Tensor:
        """What `compete` gives for equal scores, as [I, 1, P, 1]."""
        shares = 1 / (parents * self.counted.sum(dim=1))
        return shares.reshape(self.taps, 1, self.positions, 1).repeat(types, 1, 1, 1)

    def compete(self, scores: Tensor) -> Tensor:
        """The softmax of log scores [I, J, P, N] over all the parents that a child feeds: every type and position.

        It is written out because TensorRT's log-sum-exp operator may not subtract the largest score first.
        """
        if self._most == 1:
            return scores.softmax(dim=1)
        peaks = self._of_rivals(scores.detach().amax(dim=1)).amax(dim=2)
        powers = (scores - self._by_child(peaks)).exp()
        return powers / self._by_child((self._of_rivals(powers.sum(dim=1)) * self.counted).sum(dim=2))

    def _of_rivals(self, values: Tensor) -> Tensor:
        """Group by the parents that compete for a child: [I, P, N] to [types, slots, rivals, N]."""
        by_slot = torch.unflatten(values, 0, (-1, self.taps)).flatten(1, 2)
        return torch.unflatten(by_slot.index_select(1, self.rivals), 1, (-1, self._most))

    def _by_child(self, values: Tensor) -> Tensor:
        """Hand each child its slot's value: [types, slots, N] to [I, 1, P, N]."""
        return torch.unflatten(values, 1, (self.taps, 1, self.positions)).flatten(0, 1)
