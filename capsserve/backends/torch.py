"""Run the PyTorch reference."""

import torch

from capsserve.bundle import Bundle
from capsserve.nn.weights import load_network
from capsserve.tensors import Floats, Outputs

_CHUNK = 32


class TorchBackend:
    name = "torch"
    device = "cpu"

    def __init__(self, bundle: Bundle, threads: int | None) -> None:
        if threads:
            torch.set_num_threads(threads)
        self._network = load_network(bundle)

    @torch.inference_mode()
    def infer(self, batch: Floats) -> Outputs:
        scores, poses = zip(*map(self._network, torch.tensor(batch).split(_CHUNK)), strict=True)
        return {"scores": torch.cat(scores).numpy(), "poses": torch.cat(poses).numpy()}

    @torch.inference_mode()
    def reconstruct(self, poses: Floats, mask: Floats) -> Floats:
        assert self._network.decoder is not None
        drawn: Floats = self._network.decoder(torch.tensor(poses), torch.tensor(mask)).numpy()
        return drawn
