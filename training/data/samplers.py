"""Draw augmented batches, single images or overlapping pairs, from labelled images held on the device."""

import torch
from torch import Tensor

from ..config.recipe import ImageData
from .augment import jitter, place
from .batches import Batch


class ImageSampler:
    def __init__(self, images: Tensor, labels: Tensor, size: tuple[int, int], settings: ImageData) -> None:
        """`images` is [N, C, h, w], uint8 or in 0..1."""
        self._images, self._labels, self._size, self._settings = images, labels, size, settings
        class_sizes = torch.bincount(labels)
        self._by_class = torch.argsort(labels, stable=True)
        self._class_end = class_sizes.cumsum(0)[labels]
        self._others = len(labels) - class_sizes[labels]

    def draw(self, size: int, generator: torch.Generator) -> Batch:
        first = torch.randint(len(self._labels), (size,), generator=generator, device=self._labels.device)
        return self.around(first, generator)

    def around(self, first: Tensor, generator: torch.Generator) -> Batch:
        """A batch made from the images at these indices."""
        settings = self._settings
        picks = torch.stack([first, self._partners(first, generator)] if settings.pairs else [first], dim=1)
        digits = self._images[picks.flatten()] / (255 if self._images.dtype == torch.uint8 else 1)
        placed = place(digits, self._size, settings.shift, settings.warp, generator)
        sources = torch.unflatten(jitter(placed, generator) if settings.jitter else placed, 0, picks.shape)
        labels = self._labels[picks]
        if 0 < settings.pairs < 1:
            paired = torch.rand(len(first), generator=generator, device=first.device) < settings.pairs
            sources[:, 1] *= paired.view(-1, 1, 1, 1)
            labels[:, 1].masked_fill_(~paired, -1)
        return Batch(sources.sum(dim=1).clamp(max=1), sources, labels)

    def _partners(self, first: Tensor, generator: torch.Generator) -> Tensor:
        """Draw a partner of another class for each image.

        In class order, the other classes run from the end of an image's own round to its start.
        """
        steps = torch.randint(2**62, first.shape, generator=generator, device=first.device) % self._others[first]
        return self._by_class[(self._class_end[first] + steps) % len(self._labels)]
