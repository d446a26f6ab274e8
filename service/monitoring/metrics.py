"""Prometheus metrics, summed over workers. No label takes its value from a request, so the series are bounded."""

import functools
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest, multiprocess

from capsserve.model import Model
from capsserve.prediction import Prediction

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
_model_info = _gauge("model_info", "Workers that run a model, by where it runs.", ["model", "backend", "device"])

upload_bytes = _gauge("upload_bytes", "Memory held by the contents of unanswered requests.")
resident_bytes = _gauge("resident_memory_bytes", "The workers' resident memory.")


class ModelMetrics:
    """One model's series. Making them at start-up exports their zeros and spares each request the look-up."""

    def __init__(self, model: Model) -> None:
        self._name = name = model.manifest.name
        self.decode_seconds = _decode_seconds.labels(name)
        self.queue_seconds = _queue_seconds.labels(name)
        self.inference_seconds = _inference_seconds.labels(name)
        self.batch_size = _batch_size.labels(name)
        self.queue_depth = _queue_depth.labels(name)
        self._confidence = _confidence.labels(name)
        self._no_digit = _no_digit.labels(name)
        self._predicted = [_predicted.labels(name, label) for label in model.manifest.labels]
        _model_info.labels(name, model.backend.name, model.backend.device).set(1)

    def count_answer(self, digits: Sequence[int], confidence: float) -> None:
        self._confidence.observe(confidence)
        for digit in digits:
            self._predicted[digit].inc()
        if not digits:
            self._no_digit.inc()

    def count_prediction(self, prediction: Prediction) -> None:
        """Each field of a form is an answer of its own."""
        for each in prediction.fields.values() if prediction.fields else [prediction]:
            if each.error:
                _picture_errors.labels(self._name, each.error.code).inc()
            else:
                self.count_answer(each.digits, each.confidence or 0.0)


def count_request(model: str, protocol: str, status: str, seconds: float) -> None:
    """Count and time a request. `model` is a loaded model's name, or empty."""
    counter, histogram = _request_series(model, protocol, status)
    counter.inc()
    if histogram:
        histogram.observe(seconds)


def exposition() -> bytes:
    folder = os.environ.get("PROMETHEUS_MULTIPROC_DIR")
    if folder is None:  # The application is embedded in a process that no supervisor started.
        return generate_latest(_registry)
    for pid in _dead_workers(Path(folder)):
        with suppress(FileNotFoundError):  # Another worker's scrape came first.
            multiprocess.mark_process_dead(pid)  # type: ignore[no-untyped-call]
    return generate_latest(multiprocess.MultiProcessCollector(None))  # type: ignore[no-untyped-call]


@functools.cache
def _request_series(model: str, protocol: str, status: str) -> tuple[Counter, Histogram | None]:
    # Quick refusals would hide slow answers just when the service is overloaded.
    timed = status in ("200", "OK")
    return _requests.labels(model, protocol, status), _request_seconds.labels(model, protocol) if timed else None


def _dead_workers(folder: Path) -> Iterable[int]:
    """Their gauges would otherwise count for ever."""
    pids = {int(path.stem.rpartition("_")[2]) for path in folder.glob("gauge_live*.db")}
    return [pid for pid in pids if not psutil.pid_exists(pid)]
