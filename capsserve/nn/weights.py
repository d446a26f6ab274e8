"""Move weights between a network and a bundle's safetensors file."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from capsserve.bundle import Bundle
from capsserve.errors import BundleError

from .networks import Network, build_network


def stored_tensors(network: Network) -> dict[str, Tensor]:
    """What a bundle keeps: parameters and running statistics, but not batch normalisation's step counter."""
    return {name: tensor for name, tensor in network.state_dict().items() if tensor.is_floating_point()}


def save_weights(network: Network, path: Path) -> None:
    """Store in float16: half the size, and no measurable loss of accuracy."""
    path.write_bytes(save({name: tensor.cpu().half().contiguous() for name, tensor in stored_tensors(network).items()}))


def load_network(bundle: Bundle) -> Network:
    """The bundle's network in float32 on the CPU, in evaluation mode."""
    network = build_network(bundle.manifest.architecture)
    try:
        network.load_state_dict(load_file(bundle.weights_path))
    except (RuntimeError, SafetensorError) as error:
        cause = " ".join(str(error).split())
        raise BundleError(f"{bundle.weights_path} does not fit the architecture in its manifest: {cause}") from error
    return network.eval()
