"""Score on Ray Data. The driver lists the images and keeps the progress file; a pool of actors does the rest."""

from collections.abc import Generator, Iterable, Mapping
from dataclasses import dataclass, replace

from capsserve import __version__
from capsserve.backends import check_arguments
from capsserve.bundle import MANIFEST_FILE, open_bundle, sha256
from capsserve.errors import CapsserveError, UsageError
from capsserve.reading.options import ReadOptions

from .entries import Entry, ResultRow
from .preparation import preparation_digest
from .ray_cluster import check_address, connected, import_ray
from .scorer import MAX_DECODERS, Compute


@dataclass(frozen=True)
class Pool:
    actors: int
    cpus: int  # Reserved by each actor.
    gpus: int
    compute: Compute  # Inside each actor.


def plan_pool(nodes: list[Mapping[str, float]], compute: Compute, batches: int) -> Pool:
    """An actor for each GPU, with that GPU's share of its node's cores for decoding; without GPUs, one per core."""
    with_gpus = [node for node in nodes if node.get("GPU", 0) >= 1 and compute.device != "cpu"]
    if with_gpus:
        cpus = min(MAX_DECODERS, *(int(node.get("CPU", 0) // node["GPU"]) for node in with_gpus))
        room = sum(int(node["GPU"]) for node in with_gpus)
        inside = replace(compute, threads=compute.threads or max(cpus, 1), workers=max(cpus, 1))
    elif compute.device == "cuda" or compute.backend == "tensorrt":
        raise CapsserveError("the Ray cluster has no GPU: leave out --device and --backend to use its CPUs")
    else:
        cpus = compute.threads or 1
        room = sum(int(node.get("CPU", 0) // cpus) for node in nodes)
        inside = replace(compute, device="cpu", threads=cpus, workers=min(cpus, MAX_DECODERS))
    if not (room or compute.workers):
        raise CapsserveError(
            f"no node of the Ray cluster offers {cpus} CPU: add one, lower --threads, "
            "or give --workers to wait for a cluster that grows"
        )
    return Pool(min(compute.workers or room, batches), cpus, int(bool(with_gpus)), inside)


class RayRunner:
    def __init__(self, model: str, compute: Compute, address: str | None) -> None:
        if compute.device not in ("auto", "cpu", "cuda"):
            raise UsageError(f"device is {compute.device!r}: Ray assigns the GPUs, so use auto, cpu or cuda")
        check_arguments(compute.backend, "auto", compute.threads, compute.precision)
        self.bundle = open_bundle(model)
        self.compute = compute
        self._address = address
        if address is not None:
            check_address(address)
        import_ray(address)

    def score(self, batches: Iterable[list[Entry]], root: str, options: ReadOptions) -> Generator[list[ResultRow]]:
        import ray

        from .ray_actor import Assignment, ScoringActor, pack_entries, unpack_rows

        items = [pack_entries(batch) for batch in batches]
        folder = self.bundle.folder
        with connected(self._address):
            try:
                nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
                pool = plan_pool(nodes, self.compute, len(items))
                names = [MANIFEST_FILE, *self.bundle.manifest.files]
                files = ray.put({name: (folder / name).read_bytes() for name in names})
                assignment = Assignment(
                    __version__,
                    preparation_digest(),
                    root,
                    options,
                    pool.compute,
                    folder,
                    sha256(folder / MANIFEST_FILE),
                    files,
                )
                # Ray reruns the batches of an actor that dies, and delivers each result once.
                results = ray.data.from_items(items, override_num_blocks=len(items)).map_batches(
                    ScoringActor,
                    fn_constructor_args=[assignment],
                    batch_size=None,
                    num_cpus=pool.cpus,
                    num_gpus=pool.gpus,
                    compute=ray.data.ActorPoolStrategy(
                        min_size=1,
                        initial_size=pool.actors,
                        max_size=pool.actors,
                        # With two calls at once, one batch is fetched and decoded while the other is in the model.
                        max_concurrent_calls_per_actor=2,
                        enable_true_multi_threading=True,
                    ),
                )
                yield from map(unpack_rows, results.iter_rows())
            except ray.exceptions.RayError as error:
                cause = str(error).strip().splitlines()[-1]
                raise CapsserveError(
                    f"Ray stopped the run: {cause} (every node needs capsserve[ray]); "
                    "what was scored is kept, so fix that and run again with --resume"
                ) from error
