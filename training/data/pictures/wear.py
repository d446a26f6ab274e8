"""Imitate, on the device and for a whole batch, what being a picture does to digits."""

import torch
from torch import Tensor
from torch.nn import functional

from ..batches import Batch

_INK = 0.25  # The level at which a box is drawn around it.
_BOLD_SINGLES, _BOLD_PAIRS = 0.35, 0.02


def wear(batch: Batch, digit_size: float, generator: torch.Generator) -> Batch:
    """Enlarge, overlay as ink does, harden, then crop, scale and centre as a picture is."""
    count, _, _, height, width = batch.sources.shape

    def uniform(low: float, high: float) -> Tensor:
        return low + (high - low) * torch.rand(count, 1, 1, 1, generator=generator, device=generator.device)

    layers = batch.sources[:, :, 0]
    first, second = layers.chunk(2, dim=1)
    second = second * uniform(0.6, 3).clamp(max=1)  # Now and then one pen is lighter.
    how = uniform(0, 1)
    stacked = torch.where(how < 0.8, first + second - first * second, (first + second).clamp(max=1))
    image = torch.where(how < 0.6, torch.maximum(first, second), stacked)

    fine = functional.interpolate(torch.cat([image, layers], dim=1), scale_factor=2, mode="bicubic")
    # A marker's stroke is as wide as two digits that nearly coincide, and is still one digit.
    is_bold = uniform(0, 1) < torch.where(batch.labels[:, 1] < 0, _BOLD_SINGLES, _BOLD_PAIRS).view(-1, 1, 1, 1)
    if (bold := is_bold.flatten()).any():
        fine[bold] = torch.lerp(fine[bold], _thickened(fine[bold]), uniform(0.6, 1.5).clamp(max=1)[bold])
    steepness = torch.where(uniform(0, 1) < 0.15, uniform(2, 10), uniform(1.0, 1.5))
    fine = ((fine - uniform(0.4, 0.6)) * steepness + 0.5).clamp(0, 1)

    # A tenth are left where they were, as tensors that were resampled elsewhere would be.
    cropped = uniform(0, 1) < 0.9
    extent, centre = _extent_and_centre(fine[:, :1])
    zoom = torch.where(cropped, extent / (2 * digit_size) * uniform(0.96, 1.05), uniform(0.9, 1.2))
    shift = centre * cropped + torch.cat([uniform(-1, 1) / width, uniform(-1, 1) / height], dim=-1) * 1.5
    identity = torch.eye(2, 3, device=fine.device).unsqueeze(0)
    grid = functional.affine_grid(identity, [1, 1, 2 * height, 2 * width], align_corners=False) * zoom + shift
    worn = functional.avg_pool2d(functional.grid_sample(fine, grid, align_corners=False), 2)

    image = torch.lerp(worn[:, :1], functional.avg_pool2d(worn[:, :1], 3, 1, 1), uniform(-2.5, 0.5).clamp(min=0))
    grain = torch.randn(image.shape, generator=generator, device=image.device) * uniform(-0.04, 0.04).clamp(min=0)
    image = image * uniform(0.95, 1.2) + grain * torch.where(cropped, (4 * image).clamp(max=1), 1)
    sources = worn[:, 1:] * (batch.labels >= 0)[:, :, None, None]
    return Batch(image.clamp(0, 1), sources.unsqueeze(2), batch.labels)


def noise(count: int, size: tuple[int, int], generator: torch.Generator) -> Tensor:
    """Images [N, 1, H, W] of nothing: black, white, flat, grainy, cloudy or sprinkled."""

    def uniform(*shape: int) -> Tensor:
        return torch.rand(count, 1, *shape, generator=generator, device=generator.device)

    clouds = functional.interpolate(uniform(9, 9), size=size, mode="bilinear")
    texture = torch.lerp(uniform(*size), clouds, (3 * uniform(1, 1) - 1.5).clamp(0, 1))
    kind = uniform(1, 1)
    flat = (3 * uniform(1, 1) - 1.5).clamp(0, 1)
    sprinkled = (uniform(*size) < uniform(1, 1) ** 3 / 2).float()
    grainy = (texture * 1.5 * uniform(1, 1) + uniform(1, 1) - 0.6).clamp(0, 1)
    return torch.where(kind < 0.25, flat, torch.where(kind < 0.45, sprinkled, grainy))


def _thickened(layers: Tensor) -> Tensor:
    """By a round pen of five pixels."""
    wide, tall = (functional.max_pool2d(layers, size, 1, (size[0] // 2, size[1] // 2)) for size in ((3, 5), (5, 3)))
    return torch.maximum(wide, tall)


def _extent_and_centre(image: Tensor) -> tuple[Tensor, Tensor]:
    """The longer side of the ink's box in pixels [N, 1, 1, 1], and its centre as x, y in -1..1 [N, 1, 1, 2]."""
    extents, centres = [], []
    for across in (2, 3):
        inked = (image.amax(dim=across)[:, 0] > _INK).int()
        before, after, length = inked.argmax(dim=1), inked.flip(1).argmax(dim=1), inked.shape[1]
        extents.append(length - before - after)
        centres.append((before - after) / length)
    return torch.maximum(*extents).view(-1, 1, 1, 1), torch.stack(centres, dim=-1).view(-1, 1, 1, 2)
