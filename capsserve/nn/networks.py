"""Whole networks, built from an `Architecture`."""

from torch import Tensor, nn

from capsserve.architecture import Architecture, CapsuleArchitecture

from .layers import ClassCapsules, Decoder, PrimaryCapsules, build_stem


class Network(nn.Module):
    """Images [N, C, H, W] in 0..1 to scores [N, classes] and poses [N, classes, D]."""

    decoder: Decoder | None


class CapsNet(Network):
    def __init__(self, architecture: CapsuleArchitecture) -> None:
        super().__init__()
        primary, classes, dimensions = architecture.primary, architecture.classes, architecture.pose_dimensions
        rows, columns = architecture.primary_grid
        self.stem, channels = build_stem(architecture.input_size[0], architecture.stem)
        self.primary = PrimaryCapsules(channels, primary)
        self.classes = ClassCapsules(
            rows * columns * primary.types, primary.dimensions, classes, dimensions, architecture.routing
        )
        hidden = architecture.decoder
        self.decoder = Decoder(classes * dimensions, hidden, architecture.input_size) if hidden else None

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        poses, scores = self.classes(self.primary(self.stem(image)))
        return scores, poses


def build_network(architecture: Architecture) -> Network:
    return CapsNet(architecture)
