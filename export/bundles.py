"""Write a bundle whose graphs have been checked, with whatever else its target needs."""

import shutil
from collections.abc import Callable
from pathlib import Path

from capsserve.atomic import staged_folder
from capsserve.backends.devices import Gpu, find_gpu
from capsserve.backends.self_check import write_reference
from capsserve.backends.tensorrt.builder import RTX, TENSORRT, Library
from capsserve.backends.tensorrt.store import EngineStore
from capsserve.bundle import WEIGHTS_FILE, Bundle, seal_bundle
from capsserve.errors import BackendError, ExportError
from capsserve.tensors import slice_outputs

from .parity import Parity
from .passes.editing import serialise
from .samples import calibration_sample, reference_size
from .settings import ExportSettings
from .targets.edge import write_edge_kit
from .targets.graphs import ExportedGraph, cpu_encoders, plain_graph, standalone_encoder
from .targets.triton import complete_repository, version_folder
from .tracing import Reference

Report = Callable[[str], None]


def export_bundle(
    source: Bundle,
    out: Path,
    settings: ExportSettings = ExportSettings(),  # noqa: B008 - frozen
    report: Report = lambda line: None,
) -> Bundle:
    """Write `source` to the vacant folder `out`. If anything fails, nothing is left behind."""
    builder = _find_builder(settings) if settings.builds_engine else None
    inner = version_folder(source.manifest) if settings.layout == "triton" else Path()
    with staged_folder(out) as draft:
        (draft / inner).mkdir(parents=True, exist_ok=True)
        bundle = _write_graphs(source, draft / inner, settings, report)
        if builder:
            store = EngineStore(bundle, *builder, settings.workspace_mib)
            (bundle.folder / store.file_name).write_bytes(store.build(report))
        if settings.target == "jetson":
            write_edge_kit(bundle)
        if settings.layout == "triton":
            complete_repository(bundle)
        bundle = seal_bundle(bundle.folder, bundle.manifest)
    return Bundle(out.resolve() / inner, bundle.manifest)


def _find_builder(settings: ExportSettings) -> tuple[Library, Gpu | None]:
    if settings.target == "rtx":
        return Library.load(RTX), None
    library = Library.load(TENSORRT)
    try:
        return library, find_gpu("cuda")
    except BackendError as error:
        raise ExportError(
            f"a TensorRT engine is built on the GPU that will run it, and {error}: export there, "
            "or use --target rtx or jetson, which need no GPU"
        ) from error


def _write_graphs(source: Bundle, folder: Path, settings: ExportSettings, report: Report) -> Bundle:
    reference = Reference(source)
    graphs = _trace(source, reference, settings, report)
    parity = Parity(source, reference, settings.precision)
    kept = []
    for written in graphs:
        try:
            report(parity.check(written))
        except ExportError as error:
            if written.graph.min_batch == 1:
                raise
            # A network may magnify Toom-Cook's rounding. The first encoder takes large batches too, only more slowly.
            report(f"{error}; it is left out")
        else:
            (folder / written.graph.file).write_bytes(serialise(written.model))
            kept.append(written.graph)
    count = reference_size(source.manifest)
    write_reference(folder, parity.pixels[:count], slice_outputs(parity.expected, 0, count))
    shutil.copyfile(source.weights_path, folder / WEIGHTS_FILE)
    return seal_bundle(folder, source.manifest.model_copy(update={"graphs": tuple(kept)}))


def _trace(source: Bundle, reference: Reference, settings: ExportSettings, report: Report) -> list[ExportedGraph]:
    calibration = calibration_sample(source.manifest, settings.calibration)
    report(f"tracing {source.manifest.name}")
    encoder = reference.trace_encoder()
    if (settings.target, settings.precision) == ("cpu", "fp32"):
        graphs = cpu_encoders(encoder, source.manifest)
    else:
        graphs = [standalone_encoder(encoder, source, settings, calibration)]
    if source.manifest.architecture.decoder:
        graphs.append(plain_graph(reference.trace_decoder(), "decoder"))
    if source.manifest.architecture.draws:
        graphs.append(plain_graph(reference.trace_draws(), "draws"))
    return graphs
