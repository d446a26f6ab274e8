"""Mix clean digits, worn digits, normalised pages and noise into batches."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from capsserve.errors import UsageError
from capsserve.evaluation.pairs import SHIFT
from capsserve.images.prepare import InputSize
from capsserve.images.settings import Preparation

from ..augment import place
from ..batches import Batch, Sampler
from .hands import Hands, open_hands
from .pools import make_glyphs, make_pages
from .settings import Mixture, PictureData
from .wear import noise, wear


class _Kind(NamedTuple):
    paired: bool
    worn: bool
    shift: int
    other_hands: float  # How often a digit is not from MNIST.
    apart: int = 0  # Pixels by which each of the two is moved outwards.


_KINDS = {
    "clean_singles": _Kind(paired=False, worn=False, shift=2, other_hands=0.08),
    "clean_pairs": _Kind(paired=True, worn=False, shift=SHIFT, other_hands=0.04),
    "worn_singles": _Kind(paired=False, worn=True, shift=2, other_hands=0.6),
    "worn_pairs": _Kind(paired=True, worn=True, shift=SHIFT, other_hands=0.15),
    "worn_neighbours": _Kind(paired=True, worn=True, shift=2, other_hands=0.3, apart=7),
}


class PictureSampler:
    def __init__(
        self,
        mnist: tuple[Tensor, Tensor],
        glyphs: tuple[Tensor, Tensor],
        pages: Batch,
        mixture: Mixture,
        digit_size: float,
    ) -> None:
        self._images, self._labels = (torch.cat(parts) for parts in zip(mnist, glyphs, strict=True))
        self._mnist_count, self._glyph_count = len(mnist[1]), len(glyphs[1])
        self._pages, self._digit_size = pages, digit_size
        self._size = pages.images.shape[2], pages.images.shape[3]
        self._weights: dict[str, float] = mixture.model_dump()

    def draw(self, size: int, generator: torch.Generator) -> Batch:
        ends = np.rint(np.cumsum([0, *self._weights.values()]) * size / sum(self._weights.values())).astype(int)
        counts = zip(self._weights, np.diff(ends).tolist(), strict=True)
        return _join([self._draw(kind, count, generator) for kind, count in counts if count])

    def _draw(self, kind: str, count: int, generator: torch.Generator) -> Batch:
        if kind == "pages":
            return self._draw_pages(count, generator)
        if kind == "noise":
            images = noise(count, self._size, generator)
            absent = torch.full((count, 2), -1, device=images.device)
            return Batch(images, torch.zeros(count, 2, 1, *self._size, device=images.device), absent)
        batch = self._draw_digits(count, _KINDS[kind], generator)
        return wear(batch, self._digit_size, generator) if _KINDS[kind].worn else batch

    def _draw_digits(self, count: int, kind: _Kind, generator: torch.Generator) -> Batch:
        device = generator.device
        # One hand writes both digits. The partner is the first of several candidates that is of another class.
        chances = torch.rand(count, 13, generator=generator, device=device)
        from_mnist = (chances[:, :1] >= kind.other_hands) & bool(self._mnist_count)
        candidates = torch.where(
            from_mnist,
            (chances[:, 1:] * self._mnist_count).long(),
            (chances[:, 1:] * self._glyph_count).long() + self._mnist_count,
        )
        partner = (self._labels[candidates] != self._labels[candidates[:, :1]]).int().argmax(dim=1, keepdim=True)
        picks = torch.cat([candidates[:, :1], candidates.gather(1, partner)], dim=1)

        digits = self._images[picks.flatten()].unsqueeze(1) / 255
        warped, plain = (place(digits, self._size, kind.shift, warp, generator) for warp in (True, False))
        keep_plain = torch.rand(count, 1, 1, 1, 1, generator=generator, device=device) < 0.4
        sources = torch.where(keep_plain, torch.unflatten(plain, 0, (count, 2)), torch.unflatten(warped, 0, (count, 2)))
        labels = self._labels[picks]
        if kind.apart:
            sources = torch.stack([sources[:, 0].roll(-kind.apart, -1), sources[:, 1].roll(kind.apart, -1)], dim=1)
        if not kind.paired:
            sources[:, 1], labels[:, 1] = 0, -1
        return Batch(sources.sum(dim=1).clamp(max=1), sources, labels)

    def _draw_pages(self, count: int, generator: torch.Generator) -> Batch:
        picks = torch.randint(len(self._pages.labels), (count,), generator=generator, device=generator.device)
        images, sources, labels = (tensor[picks] for tensor in self._pages)
        moved = place(torch.cat([images, sources[:, :, 0]], dim=1), self._size, 1, True, generator)
        return Batch(moved[:, :1], moved[:, 1:].unsqueeze(2), labels)


def open_pictures(
    settings: PictureData,
    data: Path | None,
    input_size: InputSize,
    preparation: Preparation,
    device: torch.device,
    seed: int,
) -> tuple[Sampler, Batch]:
    """The training sampler, and validation images from writers and fonts that it never draws on."""
    if data is None:
        raise UsageError("this recipe needs --data: a folder that holds mnist/ and usps/train.npz")
    if input_size[0] != 1 or min(input_size[1:]) < 28 + 2 * SHIFT:
        raise UsageError(f"generated pictures need a grey input of at least 36x36, not {list(input_size)}")

    def sampler(hands: Hands, glyph_count: int, page_count: int, stream: int) -> PictureSampler:
        rng = np.random.default_rng([seed, stream])
        glyphs = make_glyphs(hands, glyph_count, rng)
        mnist = (hands.mnist.images, hands.mnist.labels) if hands.mnist else (glyphs[0][:0], glyphs[1][:0])
        pages = make_pages(hands, page_count, input_size, preparation, rng)
        first, second = ((torch.tensor(x, device=device), torch.tensor(y, device=device)) for x, y in (mnist, glyphs))
        on_device = Batch(*(tensor.to(device) for tensor in pages))
        return PictureSampler(first, second, on_device, settings.mixture, preparation.digit_size)

    training, validation = open_hands(settings, data)
    count = settings.validation_images
    held_out = sampler(validation, count, count // 2 + 1, 1).draw(count, torch.Generator(device).manual_seed(seed))
    return sampler(training, settings.glyphs, settings.pages, 0), held_out


def _join(batches: list[Batch]) -> Batch:
    return Batch(*(torch.cat(parts) for parts in zip(*batches, strict=True)))
