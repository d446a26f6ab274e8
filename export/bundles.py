"""Write a bundle whose graphs have been checked, with whatever else its target needs."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from capsserve.atomic import staged_folder
from capsserve.backends.devices import Gpu, find_gpu
from capsserve.backends.self_check import write_reference
from capsserve.backends.tensorrt.builder import RTX, TENSORRT, Library
from capsserve.backends.tensorrt.store import EngineStore
from capsserve.bundle import WEIGHTS_FILE, Bundle, open_bundle, seal_bundle
from capsserve.bundle.manifest import Manifest
from capsserve.errors import BackendError, ExportError
from capsserve.model import FINDER, LINE_READER
from capsserve.reading.options import ReadOptions
from capsserve.tensors import slice_outputs

from .parity import Parity
from .passes.editing import serialise
from .samples import calibration_sample, reference_size
from .settings import ExportSettings
from .targets.edge import write_edge_kit, write_vectors
from .targets.graphs import ExportedGraph, cpu_encoders, plain_graph, standalone_encoder
from .targets.triton import complete_repository, version_folder
from .tracing import Reference

Report = Callable[[str], None]

_INT8_FILE = "encoder-int8.onnx"
_COMPANION_BATCH = 64  # A page has hundreds of tiles and windows.
_EDGE_COMPANION_BATCH = 16


def export_bundle(
    source: Bundle,
    out: Path,
    settings: ExportSettings = ExportSettings(),  # noqa: B008 - frozen
    report: Report = lambda line: None,
    with_int8: bool = False,
) -> Bundle:
    """Write `source` to the vacant folder `out`. If anything fails, nothing is left behind.

    `with_int8` adds to an export for the CPU the graph that processors with fast integers take, as the shipped have it.
    """
    builder = _find_builder(settings) if settings.builds_engine else None
    for_triton, for_device = settings.layout == "triton", settings.target == "jetson"
    is_whole_reader = for_triton or (settings.target != "cpu" and not settings.alone)

    def write(model: Bundle, folder: Path, settings: ExportSettings) -> Bundle:
        folder.mkdir(parents=True, exist_ok=True)
        bundle = _write_graphs(model, folder, settings, report)
        if builder:
            store = EngineStore(bundle, *builder, settings.workspace_mib)
            (bundle.folder / store.file_name).write_bytes(store.build(report))
        if for_triton:
            complete_repository(bundle)
        return bundle

    inner = version_folder(source.manifest.name) if for_triton else Path()
    with staged_folder(out) as draft:
        bundle, companions = write(source, draft / inner, settings), {}
        bundle = _with_int8(bundle, source, report) if with_int8 else bundle
        for role, name, own_settings in _companions(source.manifest, settings) if is_whole_reader else ():
            place = version_folder(name if version_folder(name) != inner else f"{name}-shipped") if for_triton else name
            written = write(open_bundle(name), draft / place, own_settings)
            if for_device:
                write_vectors(written)
            companions[role] = seal_bundle(written.folder, written.manifest)
        if for_device:
            write_edge_kit(bundle, companions)
        bundle = seal_bundle(bundle.folder, bundle.manifest)
    return Bundle(out.resolve() / inner, bundle.manifest)


def _with_int8(bundle: Bundle, source: Bundle, report: Report) -> Bundle:
    with tempfile.TemporaryDirectory() as scratch:
        try:
            int8 = _write_graphs(source, Path(scratch), ExportSettings(precision="int8"), report)
        except ExportError as error:
            report(f"{error}; it is left out")
            return bundle
        [encoder] = (graph for graph in int8.manifest.graphs if graph.role == "encoder")
        shutil.copyfile(int8.folder / encoder.file, bundle.folder / _INT8_FILE)
    graphs = *bundle.manifest.graphs, encoder.model_copy(update={"file": _INT8_FILE})
    return seal_bundle(bundle.folder, bundle.manifest.model_copy(update={"graphs": graphs}))


def _companions(manifest: Manifest, settings: ExportSettings) -> Iterator[tuple[str, str, ExportSettings]]:
    """The shipped networks that a model reads pictures with: their part in that, their name and their settings."""
    batch = {"cpu": None, "jetson": _EDGE_COMPANION_BATCH}.get(settings.target, _COMPANION_BATCH)
    shared = replace(settings, calibration=None, max_batch=batch)
    if manifest.preparation.method in ("crop", "ink", "line"):
        # The finder is tiny, and its rounding would move every box.
        yield "finder", FINDER, replace(shared, precision="fp32")
    if manifest.reads_symbols and ReadOptions("row").suit(manifest):
        halved = settings.precision != "fp32" and settings.target != "cpu"
        yield "lines", LINE_READER, replace(shared, precision="fp16" if halved else "fp32")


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
