"""Batches for the finder: pages and single lines at every scale, with their ink and their line maps."""

import math
from collections.abc import Sequence
from random import Random

import numpy as np
import torch

from capsserve.images.settings import CELL, LINE_MAPS, TILE
from capsserve.images.tiles import finder_planes

from ..batches import TileBatch
from ..notary import NotaryPage, notary_tile
from ..tile_targets import Tile, tile_targets
from .close_ups import THUMBNAIL, close_up
from .pages import page_tile
from .sources import Sources
from .sprites import Sprites

# A batch holds pictures of one of these shapes, as rows and columns, so that little of it is padding.
_SHAPES = (*[(TILE, TILE)] * 11, (96, 128), (128, 96), (64, 128), (48, 128), (48, 128), (128, 48), THUMBNAIL)
# The shares of whole tiles that show a part of a generated page and of a real one. The rest show one line.
_GENERATED_PAGES, _REAL_PAGES = 0.52, 0.11
_SMALL_PAGES = 0.1  # The same for the other shapes.


class TileSampler:
    def __init__(self, sources: Sources, real: Sequence[NotaryPage] = ()) -> None:
        self._sources, self._sprites = sources, Sprites(sources)
        self._real = [page for page in real if page.lines]

    def draw(self, size: int, generator: torch.Generator) -> TileBatch:
        random = Random(generator.initial_seed())
        shape = random.choice(_SHAPES)
        batch = self.tiles([shape] * (size * TILE**2 // math.prod(shape)), random)
        return TileBatch(*(tensor.to(generator.device) for tensor in batch))

    def validation(self, count: int) -> TileBatch:
        random = Random(0)
        return self.tiles(random.choices(_SHAPES, k=count), random)

    def tiles(self, shapes: list[tuple[int, int]], random: Random) -> TileBatch:
        """Pictures that nearly fill these shapes."""
        count, (rows, columns) = len(shapes), np.max(shapes, axis=0).tolist()
        images, ink = np.full((count, 2, rows, columns), 0.5, np.float32), np.zeros((count, rows, columns), np.float32)
        maps, known = np.zeros((2, count, len(LINE_MAPS), rows // CELL, columns // CELL), np.float32)
        known[:, 0] = 1
        for index, shape in enumerate(shapes):
            tile = self._tile(shape, random)
            height, width = tile.pixels.shape
            images[index, :, :height, :width] = finder_planes(tile.pixels)
            shown = np.s_[index, :, : -(-height // CELL), : -(-width // CELL)]
            ink[index, :height, :width], maps[shown], known[shown] = tile_targets(tile)
        return TileBatch(*map(torch.as_tensor, (images, ink, maps, known)))

    def _tile(self, shape: tuple[int, int], random: Random) -> Tile:
        kind, (height, width) = random.random(), shape
        if shape == (TILE, TILE) and self._real and kind > 1 - _REAL_PAGES:
            return notary_tile(random.choice(self._real), TILE, random)
        is_page = kind < (_GENERATED_PAGES if shape == (TILE, TILE) else _SMALL_PAGES)
        if shape == THUMBNAIL:
            height = width = random.randint(36, height)
        elif random.random() < (0.2 if is_page else 0.75):
            if height > width or (height == width and random.random() < 0.4):
                width -= random.randrange(width // 2)
            else:
                height -= random.randrange(height // 2)
        if is_page:
            return page_tile(self._sprites, (width, height), random)
        return close_up(self._sources, (width, height), shape == THUMBNAIL, random)
