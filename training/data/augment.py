"""Move and distort images on the device that trains on them."""

import torch
from torch import Tensor
from torch.nn import functional

_WARPED_SHARE = 0.75
_ROTATION = 0.26  # Radians.
_STRETCH_X, _STRETCH_Y = 0.18, 0.12
_BEND = 1.1  # Pixels, at each of the knots.
_BEND_KNOTS = 5
_THICKENING = 0.6
_BRIGHTNESS, _CONTRAST = 0.25, 0.8  # As in the code of Hinton, Sabour and Frosst (2018).


def place(digits: Tensor, size: tuple[int, int], shift: int, warp: bool, generator: torch.Generator) -> Tensor:
    """Centre [N, C, h, w] images on black canvases of `size` and move each by up to `shift` whole pixels.

    Larger images are then cut to `size`. `warp` also rotates, stretches, bends and thickens or thins most of them.
    """
    offsets = torch.randint(-shift, shift + 1, (2, len(digits), 1, 1), generator=generator, device=digits.device)
    canvas = _centred(digits, (max(size[0], digits.shape[2]), max(size[1], digits.shape[3])))
    moved = _warped(canvas, offsets, generator) if warp else _shifted(canvas, offsets, shift)
    return moved if moved.shape[2:] == size else _centred(moved, size)


def jitter(images: Tensor, generator: torch.Generator) -> Tensor:
    """Change each image's brightness and contrast."""
    brightness, contrast = torch.rand(2, len(images), 1, 1, 1, generator=generator, device=images.device) * 2 - 1
    mean = images.mean(dim=(1, 2, 3), keepdim=True)
    return torch.clamp((images - mean) * (1 + _CONTRAST * contrast) + mean + _BRIGHTNESS * brightness, 0, 1)


def _centred(digits: Tensor, size: tuple[int, int]) -> Tensor:
    """Padded or cut."""
    rows, columns = size[0] - digits.shape[2], size[1] - digits.shape[3]
    return functional.pad(digits, (columns // 2, columns - columns // 2, rows // 2, rows - rows // 2))


def _shifted(canvas: Tensor, offsets: Tensor, shift: int) -> Tensor:
    """Copies pixels, where resampling would round them: overlapping pairs must match the test set's exactly."""
    count, _, height, width = canvas.shape
    windows = functional.pad(canvas, (shift,) * 4).unfold(2, height, 1).unfold(3, width, 1)
    left, top = offsets.flatten(1) + shift
    return windows[torch.arange(count, device=canvas.device), :, top, left]


def _warped(canvas: Tensor, offsets: Tensor, generator: torch.Generator) -> Tensor:
    count, _, height, width = canvas.shape
    device = canvas.device
    chosen = torch.rand(count, 1, 1, generator=generator, device=device) < _WARPED_SHARE
    amounts = (torch.rand(count, 4 + 2 * _BEND_KNOTS**2, 1, generator=generator, device=device) * 2 - 1) * chosen
    angle, stretch_x, stretch_y, weight = torch.split(amounts[:, :4], 1, dim=1)
    knots = amounts[:, 4:].reshape(count, 2, _BEND_KNOTS, _BEND_KNOTS)
    bend = functional.interpolate(knots * _BEND, size=(height, width), mode="bicubic")

    # Where each output pixel reads from, in pixels from the centre.
    x = torch.arange(width, device=device).view(1, 1, width) - (width - 1) / 2
    y = torch.arange(height, device=device).view(1, height, 1) - (height - 1) / 2
    cos, sin = (angle * _ROTATION).cos(), (angle * _ROTATION).sin()
    from_x = (x * cos - y * sin) * (1 + _STRETCH_X * stretch_x) + bend[:, 0] + offsets[0]
    from_y = (x * sin + y * cos) * (1 + _STRETCH_Y * stretch_y) + bend[:, 1] + offsets[1]
    grid = torch.stack([from_x * (2 / width), from_y * (2 / height)], dim=-1)
    return functional.grid_sample(_reweighted(canvas, weight.unsqueeze(1)), grid, align_corners=False)


def _reweighted(canvas: Tensor, weight: Tensor) -> Tensor:
    """Thicken strokes where `weight` is positive and thin them where it is negative."""
    padded = functional.pad(canvas, (1, 1, 1, 1))
    across = torch.maximum(torch.maximum(padded[..., :-2], padded[..., 2:]), padded[..., 1:-1])
    dilated = torch.maximum(torch.maximum(across[:, :, :-2], across[:, :, 2:]), across[:, :, 1:-1])
    return torch.lerp(canvas, dilated, _THICKENING * weight.clamp(min=0)) ** (1 - 2 * weight.clamp(max=0))
