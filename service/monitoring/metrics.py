"""Prometheus metrics, summed over workers. No label takes its value from a request, so the series are bounded."""

import functools
import os
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import cast

import psutil
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest, multiprocess
from prometheus_client.registry import Collector

from capsserve.model import Model
from capsserve.prediction import Prediction

from .tracing import Stage

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_IMAGES = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512)
_CHANCES = (0.25, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999)

_registry = CollectorRegistry()
_counter = functools.partial(Counter, namespace="capsserve", registry=_registry)
_gauge = functools.partial(Gauge, namespace="capsserve", registry=_registry, multiprocess_mode="livesum")
_histogram = functools.partial(Histogram, namespace="capsserve", registry=_registry, buckets=_SECONDS)

_requests = _counter("requests", "Inference requests, and other refused requests.", ["model", "protocol", "status"])
_request_seconds = _histogram("request_seconds", "Time to answer an inference request.", ["model", "protocol"])
_decode_seconds = _histogram("decode_seconds", "Time to decode a request's pictures, with waiting.", ["model"])
_queue_seconds = _histogram("queue_seconds", "Time that a request waits for its first batch.", ["model"])
_inference_seconds = _histogram("inference_seconds", "Time to run one batch.", ["model"])
_batch_size = _histogram("batch_size_images", "Images in one batch.", ["model"], buckets=_IMAGES)
_queue_depth = _gauge("queue_depth_images", "Images accepted and not yet answered.", ["model"])
_confidence = _histogram("confidence", "The confidence of each answer.", ["model"], buckets=_CHANCES)
_predicted = _counter("predicted_classes", "Digits in answers, by class.", ["model", "label"])
_no_digit = _counter("no_digit_answers", "Answers that hold no digit.", ["model"])
_picture_errors = _counter("picture_errors", "Pictures that could not be read.", ["model", "code"])
_warnings = _counter("warnings", "Warnings in answers.", ["model", "code"])

_VERSION = ["model", "model_version"]
_VERSION_PREFIX = "capsserve_version_"
_model_info = _gauge("model_info", "Workers that run a version.", [*_VERSION, "model_sha256", "backend", "device"])
_load_problems = _gauge("model_load_failures", "Workers that cannot load a version of the repository.", _VERSION)
_version_requests = _counter("version_requests", "A version's requests, by outcome.", [*_VERSION, "outcome"])
_version_seconds = _counter("version_seconds", "Their time, by outcome and by stage.", [*_VERSION, "part"])
_version_images = _counter("version_images", "Images in a version's answered requests.", _VERSION)
_version_batches = _counter("version_batches", "Batches that a version ran.", _VERSION)
_version_last = _gauge(
    "version_last_request_timestamp_seconds", "When a version last ended a request.", _VERSION, multiprocess_mode="max"
)
_OUTCOMES, _STAGES = ("success", "fail"), ("decode", "queue", "inference")

upload_bytes = _gauge("upload_bytes", "Memory held by the contents of unanswered requests.")
resident_bytes = _gauge("resident_memory_bytes", "The workers' resident memory.")


class ModelMetrics:
    """One model's series. Making them at start-up exports their zeros and spares each request the look-up."""

    def __init__(self, model: Model, name: str, version: str) -> None:
        self._name = name
        self._decode_seconds = _decode_seconds.labels(name)
        self.queue_seconds = _queue_seconds.labels(name)
        self._inference_seconds = _inference_seconds.labels(name)
        self._batch_size = _batch_size.labels(name)
        self.queue_depth = _queue_depth.labels(name)
        self._confidence = _confidence.labels(name)
        self._no_digit = _no_digit.labels(name)
        self._predicted = [_predicted.labels(name, label) for label in model.manifest.labels]
        self.count_warning("low_confidence", 0)
        self._info = _model_info.labels(
            name, version, model.bundle.weights_sha256, model.backend.name, model.backend.device
        )
        self._requests = {outcome: _version_requests.labels(name, version, outcome) for outcome in _OUTCOMES}
        self._seconds = {part: _version_seconds.labels(name, version, part) for part in (*_OUTCOMES, *_STAGES)}
        self._images, self._batches = _version_images.labels(name, version), _version_batches.labels(name, version)
        self._last = _version_last.labels(name, version)

    def note_serving(self, serving: bool) -> None:
        self._info.set(serving)

    def count_batch(self, images: int, seconds: float) -> None:
        self._batch_size.observe(images)
        self._inference_seconds.observe(seconds)
        self._batches.inc()

    def count_call(self, images: int, seconds: float, stages: Sequence[Stage], failed: bool) -> None:
        outcome = _OUTCOMES[failed]
        self._requests[outcome].inc()
        self._seconds[outcome].inc(seconds)
        self._last.set(time.time())
        if decoding := sum(end - start for name, start, end in stages if name == "decode"):
            self._decode_seconds.observe(decoding)
        if not failed:
            self._images.inc(images)
            for name, start, end in stages:
                self._seconds[name].inc(end - start)

    def count_warning(self, code: str, times: int = 1) -> None:
        _warnings.labels(self._name, code).inc(times)

    def count_answer(self, digits: Sequence[int], confidence: float) -> None:
        self._confidence.observe(confidence)
        for digit in digits:
            self._predicted[digit].inc()
        if not digits:
            self._no_digit.inc()

    def count_prediction(self, prediction: Prediction) -> None:
        """Each field and each number is an answer of its own. The whole repeats their warnings and errors."""
        for warning in prediction.warnings:
            self.count_warning(warning.code)
        self._count_answers(prediction)

    def _count_answers(self, prediction: Prediction) -> None:
        for part in prediction.parts:
            self._count_answers(part)
        if prediction.parts:
            return
        if prediction.error:
            _picture_errors.labels(self._name, prediction.error.code).inc()
        else:
            self.count_answer(prediction.digits, prediction.confidence or 0.0)


def count_request(model: str, protocol: str, status: str, seconds: float) -> None:
    """Count and time a request. `model` is a loaded model's name, or empty."""
    counter, histogram = _request_series(model, protocol, status)
    counter.inc()
    if histogram:
        histogram.observe(seconds)


def note_load_problem(model: str, version: str, present: bool) -> None:
    _load_problems.labels(model, version).set(present)


def exposition() -> bytes:
    return generate_latest(_of_all_workers())


def version_totals() -> dict[tuple[str, ...], float]:
    """The `version_*` series, by the rest of their name, model, version and any further label."""
    return {
        (
            family.name.removeprefix(_VERSION_PREFIX),
            *(sample.labels[label] for label in (*_VERSION, "outcome", "part") if label in sample.labels),
        ): sample.value
        for family in _of_all_workers().collect()
        if family.name.startswith(_VERSION_PREFIX)
        for sample in family.samples
        if not sample.name.endswith("_created")
    }


def _of_all_workers() -> Collector:
    folder = os.environ.get("PROMETHEUS_MULTIPROC_DIR")
    if folder is None:  # The application is embedded in a process that no supervisor started.
        return _registry
    for pid in _dead_workers(Path(folder)):
        with suppress(FileNotFoundError):  # Another worker's scrape came first.
            multiprocess.mark_process_dead(pid)  # type: ignore[no-untyped-call]
    return cast(Collector, multiprocess.MultiProcessCollector(None))  # type: ignore[no-untyped-call]


@functools.cache
def _request_series(model: str, protocol: str, status: str) -> tuple[Counter, Histogram | None]:
    # Quick refusals would hide slow answers just when the service is overloaded.
    timed = status in ("200", "OK")
    return _requests.labels(model, protocol, status), _request_seconds.labels(model, protocol) if timed else None


def _dead_workers(folder: Path) -> Iterable[int]:
    """Their gauges would otherwise count for ever."""
    pids = {int(path.stem.rpartition("_")[2]) for path in folder.glob("gauge_live*.db")}
    return [pid for pid in pids if not psutil.pid_exists(pid)]
