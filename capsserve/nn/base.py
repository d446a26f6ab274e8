"""What every network offers to training, export and the back ends."""

from torch import nn

from .layers import Decoder
from .routing.base import LatentRouter


class Network(nn.Module):
    """Images [N, C, H, W] in 0..1 to scores and poses, in the `output_shapes` of its architecture."""

    decoder: Decoder | None

    def sampler(self) -> nn.Module | None:
        """Where the architecture stores S draws, a module from images to the scores under each, [N, S, classes]."""
        return None

    def latent_routers(self) -> list[LatentRouter]:
        return [module for module in self.modules() if isinstance(module, LatentRouter)]
