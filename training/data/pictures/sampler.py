"""Mix clean digits, worn digits, generated pages and noise into batches."""

from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
import torch

from capsserve.errors import UsageError
from capsserve.evaluation.pairs import SHIFT
from capsserve.images.settings import Preparation
from capsserve.images.symbol_inputs import InputSize

from ..augment import place
from ..batches import Batch, Sampler
from ..synthetic.digit_samples import Sample, clean_digit, digit_sample
from ..synthetic.settings import CollectionName
from ..synthetic.sources import Part, Sources, collections_in, open_sources
from .settings import PictureData
from .wear import noise, wear


class _Kind(NamedTuple):
    paired: bool
    worn: bool
    shift: int
    other_hands: float  # How often a digit is not from MNIST.
    apart: int = 0  # Pixels by which each of the two is moved outwards.
    plain: float = 0.4  # How often it is not warped. Pairs never repeat, so they need less of that.


_KINDS = {
    "clean_singles": _Kind(paired=False, worn=False, shift=2, other_hands=0.08),
    "clean_pairs": _Kind(paired=True, worn=False, shift=SHIFT, other_hands=0.04, plain=0.7),
    "worn_singles": _Kind(paired=False, worn=True, shift=2, other_hands=0.6),
    "worn_pairs": _Kind(paired=True, worn=True, shift=SHIFT, other_hands=0.15, plain=0.7),
    "worn_neighbours": _Kind(paired=True, worn=True, shift=2, other_hands=0.3, apart=7),
}


class PictureSampler:
    def __init__(
        self,
        sources: Sources,
        glyphs: int,
        settings: PictureData,
        size: tuple[int, int],
        preparation: Preparation,
        device: torch.device,
    ) -> None:
        mnist, random = sources.collections["mnist"], Random(0)
        assert mnist.scans is not None
        digits = [(mnist.scans[index], int(label)) for label, indices in mnist.writers[0].items() for index in indices]
        self._mnist_count, self._glyph_count = len(digits), glyphs
        for ink, digit in (clean_digit(sources, random) for _ in range(glyphs)):
            digits.append((np.rint(ink * 255).astype(np.uint8), digit))
        self._images, self._labels = (torch.tensor(np.array(part), device=device) for part in zip(*digits, strict=True))
        self._sources, self._size, self._preparation = sources, size, preparation
        self._weights: dict[str, float] = settings.mixture.model_dump()
        self._twins, self._letters = settings.twins, settings.letters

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
        return wear(batch, self._preparation.digit_size, generator) if _KINDS[kind].worn else batch

    def _draw_digits(self, count: int, kind: _Kind, generator: torch.Generator) -> Batch:
        device = generator.device
        # One hand writes both digits. The partner is the first of several candidates whose class suits.
        chances = torch.rand(count, 13, generator=generator, device=device)
        from_mnist = chances[:, :1] >= kind.other_hands
        candidates = torch.where(
            from_mnist,
            (chances[:, 1:] * self._mnist_count).long(),
            (chances[:, 1:] * self._glyph_count).long() + self._mnist_count,
        )
        is_same = self._labels[candidates[:, 1:]] == self._labels[candidates[:, :1]]
        # Their number is rounded by chance, since a kind may have only one image in the batch.
        is_twin = torch.arange(count, device=device)[:, None] < self._twins * count - chances[0, 1]
        partner = 1 + (is_same == is_twin).int().argmax(dim=1, keepdim=True)
        picks = torch.cat([candidates[:, :1], candidates.gather(1, partner)], dim=1)

        digits = self._images[picks.flatten()].unsqueeze(1) / 255
        warped, plain = (place(digits, self._size, kind.shift, warp, generator) for warp in (True, False))
        keep_plain = torch.rand(count, 1, 1, 1, 1, generator=generator, device=device) < kind.plain
        sources = torch.where(keep_plain, torch.unflatten(plain, 0, (count, 2)), torch.unflatten(warped, 0, (count, 2)))
        labels = self._labels[picks]
        if kind.apart:
            sources = torch.stack([sources[:, 0].roll(-kind.apart, -1), sources[:, 1].roll(kind.apart, -1)], dim=1)
        if not kind.paired:
            sources[:, 1], labels[:, 1] = 0, -1
        return Batch(sources.sum(dim=1).clamp(max=1), sources, labels)

    def _draw_pages(self, count: int, generator: torch.Generator) -> Batch:
        random = Random(generator.initial_seed())
        samples = [self._page(random) for _ in range(count)]
        images, sources, labels = (
            torch.as_tensor(np.array(part), device=generator.device) for part in zip(*samples, strict=True)
        )
        plain = torch.cat([images[:, None], sources], dim=1)
        keep_plain = torch.rand(count, 1, 1, 1, generator=generator, device=generator.device) < 0.5
        moved = torch.where(keep_plain, plain, place(plain, self._size, 0, True, generator))
        return Batch(moved[:, :1], moved[:, 1:].unsqueeze(2), labels)

    def _page(self, random: Random) -> Sample:
        while True:
            sample = digit_sample(self._sources, self._size[::-1], self._preparation, random, self._twins)
            if sample.labels[0] >= 0 or self._letters == 1 or random.random() < self._letters:
                return sample


def open_pictures(
    settings: PictureData, data: Path | None, input_size: InputSize, preparation: Preparation, device: torch.device
) -> tuple[Sampler, Batch, list[CollectionName]]:
    """The training sampler, validation images from writers and fonts that it never draws on, and the sources."""
    if data is None:
        raise UsageError("this recipe needs --data: a folder that holds mnist/, usps/train.npz and hands/")
    if input_size[0] != 1 or min(input_size[1:]) < 28 + 2 * SHIFT:
        raise UsageError(f"generated pictures need a grey input of at least 36x36, not {list(input_size)}")
    names = collections_in(data)

    def sampler(part: Part, glyphs: int) -> PictureSampler:
        sources = open_sources(settings, names, data, part)
        return PictureSampler(sources, glyphs, settings, input_size[1:], preparation, device)

    count = settings.validation_images
    held_out = sampler("validation", count // 2 + 1).draw(count, torch.Generator(device).manual_seed(0))
    return sampler("train", settings.glyphs), held_out, names


def _join(batches: list[Batch]) -> Batch:
    return Batch(*(torch.cat(parts) for parts in zip(*batches, strict=True)))
