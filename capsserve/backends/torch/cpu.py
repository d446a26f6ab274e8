"""Run the PyTorch reference on the CPU, just as it is written."""

import functools

import numpy as np
import torch

from capsserve.bundle import Bundle
from capsserve.bundle.graphs import Precision
from capsserve.nn.weights import load_network
from capsserve.tensors import Floats, Outputs

from ..batches import join, split

_CHUNK = 16


class TorchBackend:
    name = "torch"
    device = "cpu"
    precision: Precision = "fp32"
    granularity = 1

    def __init__(self, bundle: Bundle, threads: int | None) -> None:
        if threads:  # The setting is the whole process's, so it is left alone unless asked for.
            torch.set_num_threads(threads)
        self.network = load_network(bundle).requires_grad_(False)

    def infer(self, batch: Floats) -> Outputs:
        return join(map(self._run, split(batch, _CHUNK)))

    def reconstruct(self, poses: Floats, mask: Floats) -> Floats:
        assert self.network.decoder is not None
        drawn: Floats = self.network.decoder(torch.tensor(poses), torch.tensor(mask)).numpy()
        return drawn

    def draws(self, batch: Floats) -> Floats:
        assert self._sampler is not None
        return np.concatenate([self._sampler(torch.tensor(image)).numpy() for image in split(batch, 1)])

    @functools.cached_property
    def _sampler(self) -> torch.nn.Module | None:
        return self.network.sampler()

    def _run(self, piece: Floats) -> Outputs:
        scores, poses = self.network(torch.tensor(piece))
        return {"scores": scores.numpy(), "poses": poses.numpy()}
