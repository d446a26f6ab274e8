"""The reference network rearranged for a GPU: the same sums, in products that tensor cores take."""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional

from capsserve.nn.layers import ClassCapsules, StemLayer
from capsserve.nn.networks import Network
from capsserve.nn.routing.dynamic import DynamicRouter, by_class, route_without_votes

_TENSOR_CORE_WIDTH = 8


def rewrite_for_gpu(network: Network, half: bool) -> nn.Module:
    """A copy that takes and gives float32. With `half`, the stem, the convolutions and the votes are float16."""
    dtype = torch.float16 if half else torch.float32
    rewritten = copy.deepcopy(network)
    rewritten.decoder = None
    for parent in list(rewritten.modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, ClassCapsules) and type(layer.router) is DynamicRouter:
                setattr(parent, name, _RoutingWithoutVotes(layer, dtype))
            elif isinstance(layer, nn.Conv2d):
                # What follows a stem's convolution is safe in float16; anything else gets float32 back.
                setattr(
                    parent, name, _Convolution(layer, dtype, dtype if isinstance(parent, StemLayer) else torch.float32)
                )
            elif isinstance(layer, nn.Linear):
                layer.register_forward_pre_hook(lambda _, inputs: tuple(tensor.float() for tensor in inputs))
    return rewritten.eval()


class _Convolution(nn.Module):
    """Channels last. With too few channels for cuDNN's fast kernels, it is a padded product with the patches."""

    def __init__(self, layer: nn.Conv2d, dtype: torch.dtype, result_dtype: torch.dtype) -> None:
        super().__init__()
        self.layer = layer.to(dtype=dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.result_dtype = result_dtype
        plain = layer.groups == 1 and layer.dilation == (1, 1) and layer.padding_mode == "zeros"
        self.thin = plain and layer.in_channels < _TENSOR_CORE_WIDTH and not isinstance(layer.padding, str)

    def forward(self, features: Tensor) -> Tensor:
        layer = self.layer
        features = features.to(layer.weight.dtype)
        result: Tensor = self._product(features) if self.thin else layer(features)
        return result.to(self.result_dtype)

    def _product(self, features: Tensor) -> Tensor:
        layer = self.layer
        top, left = layer.padding
        patches = functional.pad(features, (left, left, top, top))
        for axis in (0, 1):
            patches = patches.unfold(2 + axis, layer.kernel_size[axis], layer.stride[axis])
        patches = patches.permute(0, 2, 3, 1, 4, 5).flatten(3)
        filler = (0, -patches.shape[-1] % _TENSOR_CORE_WIDTH)
        kernel = functional.pad(layer.weight.flatten(1), filler)
        return functional.linear(functional.pad(patches, filler), kernel, layer.bias).permute(0, 3, 1, 2)


class _RoutingWithoutVotes(nn.Module):
    def __init__(self, layer: ClassCapsules, dtype: torch.dtype) -> None:
        super().__init__()
        self.iterations = layer.router.iterations
        self.transforms = nn.Buffer(by_class(layer.transforms.detach()).to(dtype).contiguous())

    def forward(self, capsules: Tensor) -> tuple[Tensor, Tensor]:
        return route_without_votes(capsules, self.transforms, self.iterations)
