"""The finder: a small U-Net that says where the writing is."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from capsserve.bundle.architecture import FinderArchitecture
from capsserve.images.settings import LINE_MAPS

from .base import Network
from .layers import ConvBlock, at_least_float32

MEASURES = slice(LINE_MAPS.index("offset"), LINE_MAPS.index("sideways"))  # The other maps are chances.
PAGE_MAPS = LINE_MAPS.index("print")  # From this one on, they do not describe a line.


class Finder(Network):
    """Tiles [N, 2, H, W] to the chance of ink [N, H, W], and the line maps [N, maps, H / 4, W / 4]."""

    def __init__(self, architecture: FinderArchitecture) -> None:
        super().__init__()
        half, quarter, eighth, sixteenth = architecture.channels
        halving = (2, 2)
        self.to_half = ConvBlock(architecture.input_size[0], half, (5, 5), halving)
        self.to_quarter = ConvBlock(half, quarter, stride=halving)
        self.to_eighth = nn.Sequential(ConvBlock(quarter, eighth, stride=halving), ConvBlock(eighth, eighth))
        self.to_sixteenth = ConvBlock(eighth, sixteenth, stride=halving)
        self.context = nn.ModuleList(
            ConvBlock(sixteenth, sixteenth, dilation=(step, step)) for step in architecture.dilations
        )
        self.going_down, self.going_up = (
            nn.ModuleList(ConvBlock(eighth, eighth) for _ in range(architecture.depth)) for _ in range(2)
        )
        self.from_sixteenth = ConvBlock(sixteenth, eighth, (1, 1))
        self.from_eighth = ConvBlock(eighth, quarter)
        self.from_quarter = ConvBlock(quarter, quarter)
        self.lines = nn.Conv2d(quarter, architecture.maps, 1)
        self.ink_context = nn.Conv2d(quarter, half, 1)
        self.ink = nn.Conv2d(half, 4, 1)
        self.decoder = None

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        ink, maps = self.logits(image)
        chances = torch.sigmoid(maps)
        line = chances[:, :1]
        # What describes a line is trained only on lines. Weighed by the first map, it is 0 where it means nothing.
        described = chances[:, 1 : MEASURES.start], maps[:, MEASURES], chances[:, MEASURES.stop : PAGE_MAPS]
        parts = [line, *(line * each for each in described), chances[:, PAGE_MAPS:]]
        return torch.sigmoid(ink), torch.cat([part for part in parts if part.shape[1]], dim=1)

    def logits(self, image: Tensor) -> tuple[Tensor, Tensor]:
        half = self.to_half(image - 0.5)
        quarter = self.to_quarter(half)
        eighth = _residual(self.going_down, self.to_eighth(quarter))
        sixteenth = _residual(self.context, self.to_sixteenth(eighth))
        eighth = self.from_eighth(_residual(self.going_up, eighth + _doubled(self.from_sixteenth(sixteenth))))
        quarter = self.from_quarter(quarter + _doubled(eighth))
        ink = functional.pixel_shuffle(self.ink(torch.relu(half + _doubled(self.ink_context(quarter)))), 2)
        return at_least_float32(ink).squeeze(1), at_least_float32(self.lines(quarter))


def _residual(layers: nn.ModuleList, features: Tensor) -> Tensor:
    for layer in layers:
        features = features + layer(features)
    return features


def _doubled(features: Tensor) -> Tensor:
    doubled: Tensor = functional.interpolate(features, scale_factor=2)
    return doubled
