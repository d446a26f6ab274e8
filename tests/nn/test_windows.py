import pytest
import torch

from capsserve.nn.windows import Windows
from tests.nn.support import randoms

GEOMETRIES = [((14, 14), 3, 2), ((6, 6), 3, 1), ((5, 7), 3, 2), ((4, 4), 2, 2), ((3, 3), 3, 1), ((7, 7), 2, 3)]


def by_cell(windows, shares, cells):
    """What each child gives out in all: [I, J, P, N] to [types, cells, N]."""
    slots = shares.sum(1).reshape(-1, windows.taps * windows.positions, shares.shape[-1])
    return slots.new_zeros(len(slots), cells, slots.shape[-1]).index_add(1, windows.cells, slots)


@pytest.mark.parametrize(("grid", "kernel", "stride"), GEOMETRIES)
def test_windows_hold_what_a_convolution_sees(grid, kernel, stride):
    maps = randoms(2, 3 * 4, *grid)
    patches = torch.nn.functional.unfold(maps, kernel, stride=stride).reshape(2, 3, 4, kernel**2, -1)
    found = Windows(grid, (kernel, kernel), stride).gather(maps.reshape(2, 3, 4, -1).permute(1, 2, 3, 0))
    assert torch.equal(found, patches.permute(1, 3, 2, 4, 0))


@pytest.mark.parametrize(("grid", "kernel", "stride"), GEOMETRIES)
def test_each_child_shares_out_one_over_types_and_positions(grid, kernel, stride):
    windows, cells = Windows(grid, (kernel, kernel), stride).double(), grid[0] * grid[1]
    scores = randoms(2 * windows.taps, 3, windows.positions, 2)
    totals = by_cell(windows, windows.compete(scores * 300 - 2000), cells)
    read = torch.isin(torch.arange(cells), windows.cells)
    torch.testing.assert_close(totals, read.double()[:, None].expand_as(totals), atol=1e-12, rtol=0)

    # Within a child, shares are in proportion to the exponentials of the scores.
    sums = by_cell(windows, scores.exp(), cells)[:, windows.cells].reshape(-1, 1, windows.positions, 2)
    torch.testing.assert_close(windows.compete(scores), scores.exp() / sums)
    torch.testing.assert_close(windows.compete(scores * 0), windows.even_shares(2, 3).expand_as(scores))
