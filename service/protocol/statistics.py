"""Triton's statistics of a model, made of the metrics, so that they too are summed over the workers."""

from collections import defaultdict
from typing import Any

from ..inference.registry import Registry
from ..monitoring import metrics

# Triton's names for the parts of a request's time, and ours.
_STAGES = {"queue": "queue", "compute_input": "decode", "compute_infer": "inference", "compute_output": ""}


def model_statistics(models: Registry, name: str, version: str) -> dict[str, Any]:
    """Of one version, of all of a model's, or without a name of every model's."""
    if name:
        models.get(name, version)
    totals: dict[tuple[str, ...], float] = defaultdict(float, metrics.version_totals())

    def describe(model: str, number: str) -> dict[str, Any]:
        def duration(outcome: str, stage: str) -> dict[str, int]:
            count, seconds = totals["requests", model, number, outcome], totals["seconds", model, number, stage]
            return {"count": int(count), "ns": round(seconds * 1e9)}

        durations = {outcome: duration(outcome, outcome) for outcome in ("success", "fail")}
        durations |= {theirs: duration("success", ours) for theirs, ours in _STAGES.items()}
        durations |= {cache: duration(cache, cache) for cache in ("cache_hit", "cache_miss")}
        return {
            "name": model,
            "version": number,
            "last_inference": round(1000 * totals["last_request_timestamp_seconds", model, number]),
            "inference_count": int(totals["images", model, number]),
            "execution_count": int(totals["batches", model, number]),
            "inference_stats": durations,
            "batch_stats": [],
        }

    wanted = [(each, number) for each in ([name] if name else models.names) for number in models.versions(each)]
    return {"model_stats": [describe(each, number) for each, number in wanted if version in ("", number)]}
