"""The layers of a vector-capsule network."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from capsserve.bundle.architecture import Convolution, Primary, Routing

from .routing import build_router
from .routing.dynamic import DynamicRouter, by_class, route_without_votes
from .squash import length, squash

_LEAST_VARIANCE = 1e-4  # A blank image has none.


class StemLayer(nn.Module):
    def __init__(self, in_channels: int, layer: Convolution) -> None:
        super().__init__()
        self.conv = nn.Conv2d(
            in_channels, layer.channels, layer.kernel, layer.stride, layer.padding, bias=not layer.batch_norm
        )
        self.norm = nn.BatchNorm2d(layer.channels) if layer.batch_norm else nn.Identity()
        self.standardise = layer.standardise

    def forward(self, features: Tensor) -> Tensor:
        if self.standardise:
            centred = features - features.mean(dim=(1, 2, 3), keepdim=True)
            features = centred / ((centred * centred).mean(dim=(1, 2, 3), keepdim=True) + _LEAST_VARIANCE).sqrt()
        return torch.relu_(self.norm(self.conv(features)))


class ConvBlock(nn.Sequential):
    """A convolution, batch normalisation and ReLU. Along an axis where the kernel is odd, the input is padded."""

    def __init__(
        self,
        in_channels: int,
        channels: int,
        kernel: tuple[int, int] = (3, 3),
        stride: tuple[int, int] = (1, 1),
        dilation: tuple[int, int] = (1, 1),
    ) -> None:
        rows, columns = (step * (size // 2) * (size % 2) for size, step in zip(kernel, dilation, strict=True))
        convolution = nn.Conv2d(in_channels, channels, kernel, stride, (rows, columns), dilation, bias=False)
        super().__init__(convolution, nn.BatchNorm2d(channels), nn.ReLU(inplace=True))


def build_stem(in_channels: int, layers: Sequence[Convolution]) -> tuple[nn.Sequential, int]:
    """The stem and the number of channels that it puts out."""
    stem = nn.Sequential()
    for layer in layers:
        stem.append(StemLayer(in_channels, layer))
        in_channels = layer.channels
    return stem, in_channels


class PrimaryCapsules(nn.Module):
    def __init__(self, in_channels: int, primary: Primary) -> None:
        super().__init__()
        self.dimensions = primary.dimensions
        self.conv = nn.Conv2d(in_channels, primary.types * primary.dimensions, primary.kernel, primary.stride)

    def forward(self, features: Tensor) -> Tensor:
        """Features [N, C, H, W] to capsules [N, I, dimensions], ordered by row, column and type."""
        # Channels go last first: a direct reshape would build capsules from neighbouring pixels.
        grid = self.conv(features).permute(0, 2, 3, 1)
        return squash(at_least_float32(grid.reshape(features.shape[0], -1, self.dimensions)))


class ClassCapsules(nn.Module):
    def __init__(self, children: int, child_dimensions: int, classes: int, dimensions: int, routing: Routing) -> None:
        super().__init__()
        # At this scale the first poses are long enough to learn from, however many children and classes.
        scale = 1.7 * math.sqrt(max(1, classes / 10) / children)
        self.transforms = nn.Parameter(torch.randn(children, classes, dimensions, child_dimensions) * scale)
        self.router = build_router(routing, children, classes, dimensions)

    def forward(self, capsules: Tensor) -> tuple[Tensor, Tensor]:
        """Capsules [N, I, child dimensions] to poses [N, classes, dimensions] and scores [N, classes]."""
        if self.training and type(self.router) is DynamicRouter:  # Several times faster to differentiate.
            with torch.autocast(capsules.device.type, enabled=False):
                return route_without_votes(capsules, by_class(self.transforms), self.router.iterations)
        votes = at_least_float32(torch.einsum("ijdk,nik->nijd", self.transforms, capsules))
        poses, scores = self.router(votes.contiguous(), length(capsules))  # Routing rereads them many times.
        return poses, scores


class Decoder(nn.Module):
    """Draws one class's digit from its pose alone."""

    def __init__(self, pose_entries: int, hidden: Sequence[int], image_size: tuple[int, int, int]) -> None:
        super().__init__()
        widths = [pose_entries, *hidden]
        self.image_size = image_size
        self.hidden = nn.ModuleList(map(nn.Linear, widths, hidden))
        self.output = nn.Linear(widths[-1], math.prod(image_size))

    def forward(self, poses: Tensor, mask: Tensor) -> Tensor:
        """Poses [N, classes, D] and a one-hot mask [N, classes] to images [N, C, H, W] in 0..1."""
        features = (poses * mask.unsqueeze(-1)).flatten(1)
        for layer in self.hidden:
            features = torch.relu(layer(features))
        return torch.sigmoid(self.output(features)).reshape(-1, *self.image_size)


class VariationalDecoder(Decoder):
    """The decoder of a Capsule-VAE. It learns from poses drawn around the network's, so those decode to digits too."""

    def __init__(self, classes: int, dimensions: int, hidden: Sequence[int], image_size: tuple[int, int, int]) -> None:
        super().__init__(classes * dimensions, hidden, image_size)
        self.log_variance = nn.Linear(dimensions, dimensions)

    def draw_poses(self, poses: Tensor) -> tuple[Tensor, Tensor]:
        """Poses [N, classes, D], with noise in training, and each one's divergence from the prior, [N, classes]."""
        log_variance = self.log_variance(poses).to(poses.dtype)
        divergence = (poses * poses + log_variance.exp() - log_variance - 1).sum(dim=-1) / 2
        return poses + torch.randn_like(poses) * (log_variance / 2).exp() if self.training else poses, divergence


def at_least_float32(tensor: Tensor) -> Tensor:
    """Squared norms overflow 16-bit floats, so mixed precision ends here."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))
