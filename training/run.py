"""A whole training run, from a recipe to a bundle."""

from collections.abc import Sequence
from pathlib import Path

import torch

from capsserve.atomic import require_vacant
from capsserve.bundle import Bundle, open_bundle
from capsserve.errors import UsageError
from capsserve.nn.networks import build_network
from capsserve.nn.weights import load_network

from .checkpoints import CHECKPOINT_FILE, Record, parse_checkpoint
from .cluster import join_cluster
from .data import open_data
from .finish import finish
from .learner import Learner
from .loop import Loop
from .recipe_files import differences, load_recipe


def train(
    recipe_name: str,
    out: Path,
    data_path: Path | None = None,
    overrides: Sequence[str] = (),
    resume: bool = False,
    device: str = "auto",
    threads: int | None = None,
) -> Bundle:
    torch.set_flush_denormal(True)
    if threads:
        torch.set_num_threads(threads)
    checkpoint = out / CHECKPOINT_FILE
    record, saved = (
        parse_checkpoint(checkpoint.read_bytes(), checkpoint) if resume and checkpoint.exists() else (None, {})
    )
    recipe = load_recipe(recipe_name, [*(record.overrides if record else ()), *overrides])
    if record is None:
        require_vacant(out)
    elif change := next(differences(record.recipe.model_dump(), recipe.model_dump()), None):
        raise UsageError(f"cannot resume {out}: {change}")
    start = open_bundle(recipe.start_from) if recipe.start_from and not record else None
    base = record.base if record else start.manifest if start else None
    with join_cluster(device) as cluster:
        data = open_data(recipe, base, data_path, cluster.device)
        record = record or Record(
            recipe=recipe,
            overrides=tuple(overrides),
            data=str(data_path.resolve()) if data_path else None,
            data_checksum=data.checksum,
            base=base,
            threads=torch.get_num_threads(),
        )
        torch.manual_seed(recipe.seed)
        network = load_network(start) if start else build_network(data.architecture)
        learner = Learner(network, recipe, data.sampler, cluster)
        loop = Loop(learner, data, record, out, cluster)
        if saved:
            loop.restore(saved)
        out.mkdir(parents=True, exist_ok=True)
        loop.run()
    return finish(loop.record, loop.best, data, f"{cluster.hardware}, {learner.precision}", out)
