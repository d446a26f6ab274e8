"""One training step, and the state that it changes: weights, their moving average and the optimiser."""

import copy
import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from capsserve.errors import UsageError
from capsserve.nn.networks import Network
from capsserve.nn.weights import stored_tensors

from ..config.recipe import Optimiser, Recipe
from ..data.batches import Sampler
from .cluster import Cluster
from .losses import build_objective
from .muon import Muon

_EXPONENTIAL_DECAY, _LOWEST_RATE = 0.96, 1e-6
_WIDE_LAYER = 16  # Channels in and out. A network's first and last layers have fewer, and Adam suits them better.
_LARGEST_GRADIENT = 2.0


class Learner:
    def __init__(self, network: Network, recipe: Recipe, sampler: Sampler, cluster: Cluster) -> None:
        if recipe.batch % cluster.size:
            raise UsageError(f"batch {recipe.batch} cannot be split among {cluster.size} processes: change batch")
        self.network = network.to(cluster.device).train()
        for module in network.modules():
            # Only convolutions: the capsule transforms have four axes too, but would be slower in this layout.
            if isinstance(module, nn.Conv2d):
                module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
            elif isinstance(module, nn.BatchNorm2d) and recipe.keep_statistics:
                module.eval()
        self.average = copy.deepcopy(network).eval().requires_grad_(False)
        self._recipe, self._sampler, self._cluster = recipe, sampler, cluster
        self._live, self._averaged = (list(stored_tensors(each).values()) for each in (network, self.average))
        self._generator = torch.Generator(cluster.device)
        self._on_gpu = cluster.device.type == "cuda"
        self._bfloat16 = cluster.bfloat16(recipe)
        self._optimisers = _build_optimisers(network, recipe.optimiser, self._bfloat16)
        self._objective = _prepare(build_objective(network, recipe.loss), cluster, recipe.cpu_compile)

    def step(self, step: int) -> Tensor:
        """Take step number `step`, counted from 1, and return its losses without waiting for the device."""
        recipe, cluster = self._recipe, self._cluster
        for_data, for_layers = np.random.SeedSequence([recipe.seed, step, cluster.rank]).generate_state(2).tolist()
        self._generator.manual_seed(for_data)
        if self._on_gpu:
            torch.cuda.manual_seed(for_layers)
            torch.compiler.cudagraph_mark_step_begin()  # type: ignore[no-untyped-call]
        else:
            torch.default_generator.manual_seed(for_layers)
        batch = self._sampler.draw(recipe.batch // cluster.size, self._generator)

        self.network.zero_grad()
        progress = torch.full((), step / recipe.steps, device=cluster.device)
        with torch.autocast(cluster.device.type, torch.bfloat16, enabled=self._bfloat16, cache_enabled=False):
            losses = self._objective(*batch, progress)
        losses.sum().backward()  # type: ignore[no-untyped-call]
        rate = learning_rate(recipe.optimiser, step, recipe.steps)
        if recipe.optimiser.method == "muon":  # It bounds its own steps; an odd batch must not swamp its momentum.
            nn.utils.clip_grad_norm_(self.network.parameters(), _LARGEST_GRADIENT)
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                group["lr"] = rate * group["share"]
            optimiser.step()
        # Early on the average covers the last tenth of the run, so that a short run is not held at its start.
        torch._foreach_lerp_(self._averaged, self._live, max(1 - recipe.optimiser.averaging, 9 / (9 + step)))
        return losses.detach()

    def tensors(self) -> dict[str, Tensor]:
        """Everything that a step changes, by name. These are the live tensors, not copies."""
        tensors = {f"network.{name}": tensor for name, tensor in stored_tensors(self.network).items()}
        tensors |= {f"average.{name}": tensor for name, tensor in stored_tensors(self.average).items()}
        states = {parameter: state for optimiser in self._optimisers for parameter, state in optimiser.state.items()}
        for name, parameter in self.network.named_parameters():
            tensors |= {f"optimiser.{name}.{key}": tensor for key, tensor in states[parameter].items()}
        return tensors


def learning_rate(settings: Optimiser, step: int, steps: int) -> float:
    warmup = min(1.0, step / max(1, min(settings.warmup_steps, steps // 5)))
    if settings.schedule == "cosine":
        return settings.rate * warmup * (1 + math.cos(math.pi * (step - 1) / steps)) / 2
    if settings.schedule == "linear":
        return settings.rate * warmup * (1 - (step - 1) / steps)
    return max(settings.rate * warmup * math.pow(_EXPONENTIAL_DECAY, step / settings.decay_steps), _LOWEST_RATE)


def _build_optimisers(network: Network, settings: Optimiser, bfloat16: bool) -> list[torch.optim.Optimizer]:
    parameters = dict(network.named_parameters())
    shares = dict.fromkeys(parameters, 1.0)
    for prefix in sorted(settings.rate_shares, key=len):
        matching = [name for name in parameters if f"{name}.".startswith(f"{prefix}.")]
        if not matching:
            parts = ", ".join(dict.fromkeys(name.split(".")[0] for name in parameters))
            raise UsageError(f"optimiser.rate_shares names {prefix!r}, which the network lacks: choose from {parts}")
        shares |= dict.fromkeys(matching, settings.rate_shares[prefix])

    def groups(names: list[str]) -> list[dict[str, object]]:
        return [
            {"params": [parameters[name] for name in names if shares[name] == share], "share": share}
            for share in dict.fromkeys(shares[name] for name in names)
        ]

    wide = [
        f"{name}.weight"
        for name, layer in network.named_modules()
        if settings.method == "muon" and isinstance(layer, nn.Conv2d) and min(layer.weight.shape[:2]) >= _WIDE_LAYER
    ]
    rest = [name for name in parameters if name not in wide]
    optimiser = torch.optim.AdamW(groups(rest), weight_decay=settings.weight_decay, fused=True)
    # Made now rather than by the first step, so that every checkpoint has the same tensors in the same layout.
    for parameter in map(parameters.__getitem__, rest):
        optimiser.state[parameter] = {
            "step": torch.zeros((), device=parameter.device),
            "exp_avg": torch.zeros_like(parameter),
            "exp_avg_sq": torch.zeros_like(parameter),
        }
    dtype = torch.bfloat16 if bfloat16 else torch.float32
    return [optimiser, Muon(groups(wide), settings.weight_decay, dtype)] if wide else [optimiser]


def _prepare(objective: nn.Module, cluster: Cluster, cpu_compile: bool) -> Callable[..., Tensor]:
    on_gpu = cluster.device.type == "cuda"
    if on_gpu or cpu_compile:
        torch.compiler.reset()  # An experiment trains more networks than one function may be recompiled for.
        # A GPU's step is a few milliseconds of small kernels, so it is replayed as a CUDA graph. DDP's hooks cannot be.
        objective.compile(mode="reduce-overhead" if on_gpu and cluster.size == 1 else "default", dynamic=False)
    run: Callable[..., Tensor] = DistributedDataParallel(objective) if cluster.size > 1 else objective
    if on_gpu or cpu_compile:  # Without Triton or a C compiler, warn and train uncompiled.
        run = torch._dynamo.config.patch(suppress_errors=True)(run.__call__)  # type: ignore[operator]
    return run
