"""Real engines, built by TensorRT-RTX. That needs no GPU; running them does."""

import importlib.util
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import onnx
import pytest
from onnx import TensorProto, helper

from capsserve.backends.devices import Gpu
from capsserve.backends.tensorrt.builder import RTX, BuildSettings, Library, build_engine
from capsserve.backends.tensorrt.store import EngineStore
from capsserve.bundle import Bundle, companion_of, open_bundle, shipped_names
from capsserve.errors import BackendError
from capsserve.model import Model
from capsserve.reading.options import ReadOptions
from tests.export.support import export, random_bundle
from tests.support import SAMPLES

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec(RTX) and not os.environ.get("CI"), reason="tensorrt-rtx is not installed"
)


def one_node(operator):
    image, result = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", 4]) for name in ("image", "out"))
    graph = helper.make_graph([helper.make_node(operator, ["image"], ["out"])], "test", [image], [result])
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 19)]).SerializeToString()


@pytest.fixture
def tiny(tmp_path):
    return export(random_bundle(tmp_path / "tiny"), tmp_path / "out", "rtx", "fp16", max_batch=4, workspace_mib=64)


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
@pytest.mark.parametrize("model", shipped_names())
def test_every_shipped_model_builds_an_engine(model, precision, tmp_path):
    bundle = open_bundle(export(open_bundle(model), tmp_path, "rtx", precision).folder)
    (engine,) = bundle.folder.glob(f"tensorrt_rtx-{precision}-*.engine")
    assert engine.name in bundle.manifest.files
    assert engine.stat().st_size > (bundle.folder / "encoder.onnx").stat().st_size / 4
    assert not any(tensor.external_data for tensor in onnx.load(bundle.folder / "encoder.onnx").graph.initializer)


@pytest.mark.slow
def test_a_shipped_bundle_builds_as_it_is():
    assert EngineStore(open_bundle("digits"), Library.load(RTX), None).build(print)


@pytest.mark.parametrize(("largest", "sizes"), [(1, [1]), (4, [1, 4]), (10, [1, 4, 10]), (1024, [1, 4, 16, 64, 1024])])
def test_small_batches_get_profiles_of_their_own(largest, sizes):
    assert BuildSettings(largest).batch_sizes == sizes


def test_the_parsers_own_words_reach_the_user():
    with pytest.raises(BackendError, match=r"cannot parse the graph: .*NoSuchOperator"):
        build_engine(Library.load(RTX), one_node("NoSuchOperator"), BuildSettings(4), b"", print)


@pytest.mark.filterwarnings("ignore:.*Timing cache operations")
def test_a_build_reports_progress_and_replaces_a_damaged_timing_cache(monkeypatch):
    monkeypatch.setattr(Library.load(RTX), "name", "tensorrt")  # It has the same calls, but is not asked to cache.
    lines = []
    engine, timings = build_engine(Library.load(RTX), one_node("Relu"), BuildSettings(4), b"damaged", lines.append)
    assert engine
    assert timings not in (b"", b"damaged")
    assert lines[0].startswith("TensorRT: ")


def test_an_engine_that_is_refused_is_rebuilt_and_then_cached(tiny, cache_folder):
    store, tried = EngineStore(tiny, Library.load(RTX), Gpu(0, "any", "8.9")), []
    (tiny.folder / store.file_name).write_bytes(b"for another system")

    def attempt(engine):
        tried.append(engine)
        if engine == b"for another system":
            raise BackendError("it does not fit")

    store.start(attempt)
    assert next(cache_folder.rglob(store.file_name)).read_bytes() == tried[1]
    store.build = None  # The cached one has to do.
    store.start(attempt)
    assert tried[3] == tried[1]


def test_workers_that_start_together_build_one_engine(monkeypatch):
    library, together, builds, started = Library.load(RTX), threading.Barrier(3), [], []

    def build(*_):
        builds.append(time.sleep(0.2))
        return b"engine", b""

    def start_worker(_):
        store = EngineStore(open_bundle("em-mnist"), library, None)
        together.wait()
        store.start(started.append)

    monkeypatch.setattr("capsserve.backends.tensorrt.store.build_engine", build)
    with ThreadPoolExecutor(3) as workers:
        list(workers.map(start_worker, range(3)))
    assert (len(builds), started) == (1, [b"engine"] * 3)


def test_an_engine_that_never_passes_is_not_cached(tiny, cache_folder):
    def refuse(engine):
        raise BackendError("wrong answers")

    with pytest.raises(BackendError, match="wrong answers"):
        EngineStore(tiny, Library.load(RTX), None).start(refuse)
    assert not list(cache_folder.rglob("*.engine"))


def test_an_engines_name_follows_weights_precision_version_and_gpu(exported, monkeypatch):
    library, digits = Library.load(RTX), open_bundle("digits")

    def name(bundle=digits, gpu="RTX 4090"):
        return EngineStore(bundle, library, Gpu(0, gpu, "8.9")).file_name

    assert name() == name(gpu="RTX 4060")  # A TensorRT-RTX engine is portable.
    names = [name(), name(open_bundle("capsnet-mnist")), name(exported("digits", "jetson", "fp16"))]
    monkeypatch.setattr(library, "version", "99.0")
    names.append(name())
    monkeypatch.setattr(library, "name", "tensorrt")
    names += [name(), name(gpu="RTX 4060")]
    assert len(set(names)) == 6


@pytest.mark.slow
def test_a_gpu_export_is_the_whole_reader(tmp_path):
    folder = export(open_bundle("digits"), tmp_path, "rtx", "fp16", alone=False).folder
    model = Model(folder, device="cpu")
    networks = [model.network(part) for part in ("symbols", "lines", "finder")]
    assert [(each.bundle.folder, each.backend.precision) for each in networks] == [
        (folder, "fp16"),
        (folder / "numbers", "fp16"),
        (folder / "finder", "fp32"),
    ]
    assert all(EngineStore(each.bundle, Library.load(RTX), None).file_name in each.manifest.files for each in networks)
    assert model.read([SAMPLES / "number.png"], ReadOptions())[0].text == "2077"

    older = model.manifest.model_copy(update={"files": model.manifest.files | {"numbers/weights.safetensors": "0"}})
    assert companion_of(Bundle(folder, older), "numbers") == "numbers"
