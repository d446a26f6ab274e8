"""Run each exported graph beside PyTorch, and refuse one that differs."""

from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from capsserve.backends.base import one_line
from capsserve.backends.batches import join, split
from capsserve.backends.onnx.sessions import open_session, run_encoder, session_options
from capsserve.backends.self_check import TOLERANCES, differences, first_mismatch, mismatch
from capsserve.bundle import Bundle
from capsserve.bundle.graphs import Graph, Precision
from capsserve.errors import ExportError
from capsserve.tensors import Floats, Outputs, slice_outputs

from .passes.editing import serialise
from .passes.half import emulate_half
from .samples import check_sample, reference_size, to_floats
from .targets.graphs import ExportedGraph
from .tracing import Reference

_BATCH_SIZES = (1, 2, 8)
_SAMPLE_SIZES: dict[Precision, int] = {"fp32": 32, "fp16": 256, "int8": 256}
_MAX_CHANGED_ANSWERS: dict[Precision, float] = {"fp32": 0, "fp16": 0.01, "int8": 0.02}
_TIE = 0.01  # Scores this close may swap places without the answer counting as changed.
_MOVED_LINE = 0.25  # A change this large in a cell's chance of being on a line.
_NARROW = 64  # The width at which a graph of any size is checked too.
_FORBIDDEN = {"Loop", "Scan", "If", "Einsum"}


class Parity:
    """Checks graphs against PyTorch.

    `pixels` are the images that graphs are checked on, and `expected` PyTorch's outputs for them.
    """

    def __init__(self, bundle: Bundle, reference: Reference, precision: Precision) -> None:
        self._reference = reference
        self._manifest = bundle.manifest
        self._few = reference_size(bundle.manifest)
        self._weights = bundle.weights_path.read_bytes()
        self.pixels, self._counts = check_sample(bundle.manifest, _SAMPLE_SIZES[precision])
        self._images = to_floats(self.pixels)
        self.expected = reference.infer(self._images)
        if not _is_finite(self.expected):
            raise ExportError(f"{bundle.manifest.name} gives NaN or infinity in PyTorch: its training has diverged")

    def check(self, written: ExportedGraph) -> str:
        """What was found, in a line."""
        graph, model = written.graph, written.model
        if forbidden := _FORBIDDEN.intersection(node.op_type for node in model.graph.node):
            raise ExportError(f"{graph.file} would hold {', '.join(sorted(forbidden))}: unroll it in the network")
        content = serialise(emulate_half(model))
        try:
            session = open_session(content, self._weights, session_options(1, graph.target))
            found = self._encoder(session, graph) if graph.role == "encoder" else self._other(session, graph)
        except ExportError:
            raise
        except Exception as error:  # ONNX Runtime's exceptions have no base class of their own.
            raise ExportError(f"ONNX Runtime cannot run {graph.file}: {one_line(error)}") from error
        return f"{graph.file} ({graph.precision}) is {found}"

    def _encoder(self, session: Any, graph: Graph) -> str:
        infer = partial(run_encoder, session)
        found = join(map(infer, split(self._images, graph.chunk)))
        gaps, changed = differences(found, self.expected), self._changed_answers(found)
        few = self._images[: self._few], slice_outputs(self.expected, 0, self._few)
        problem = mismatch(gaps, graph.precision) or first_mismatch(infer, *few, graph.precision, _BATCH_SIZES)
        allowed = int(len(gaps) * _MAX_CHANGED_ANSWERS[graph.precision])
        if not problem and changed > allowed:
            problem = f"{changed} of {len(gaps)} answers differ from PyTorch's, past the {allowed} allowed"
        if not problem and graph.any_size:
            narrow = np.ascontiguousarray(few[0][..., :_NARROW])
            problem = mismatch(differences(infer(narrow), self._reference.infer(narrow)), graph.precision)
        # Routing is so unsettled on a saturated image that only overflow is worth looking for.
        if not problem and not _is_finite(infer(np.ones_like(self._images[:1]))):
            problem = "a saturated image gives NaN or infinity"
        if problem:
            remedy = {
                "fp32": "",
                "fp16": "; use fp32",
                "int8": "; use fp16, or --calibration with varied pictures",
            }
            raise ExportError(f"{graph.file} is refused: {problem}{remedy[graph.precision]}")
        return f"within {gaps.max():.1g} of PyTorch on {len(gaps)} images; answers changed: {changed}"

    def _other(self, session: Any, graph: Graph) -> str:
        gaps = []
        for size in _BATCH_SIZES[:2] if graph.role == "draws" else _BATCH_SIZES:  # Each draw is a run of its own.
            if graph.role == "draws":
                inputs = {"image": self._images[-size:]}
                expected = self._reference.draws(*inputs.values())
            else:
                inputs = {"poses": self.expected["poses"][:size], "mask": _one_hot(self.expected["scores"][:size])}
                expected = self._reference.reconstruct(*inputs.values())
            gaps.append(np.abs(session.run(None, inputs)[0] - expected).max())
        if not np.max(gaps) <= TOLERANCES["fp32"]:
            raise ExportError(f"{graph.file} is refused: it differs from PyTorch by {np.max(gaps):.2g}")
        return f"within {np.max(gaps):.1g} of PyTorch"

    def _changed_answers(self, found: Outputs) -> int:
        """An answer is the best classes, as many as the image has digits; a line's text; or where a tile has lines."""
        if self._manifest.reads_lines:
            return sum(map(_spells_otherwise, found["scores"], self.expected["scores"]))
        if not self._manifest.reads_symbols:
            return int(
                (np.abs(found["poses"][:, 0] - self.expected["poses"][:, 0]).max(axis=(1, 2)) > _MOVED_LINE).sum()
            )
        changed = 0
        for scores, expected, count in zip(found["scores"], self.expected["scores"], self._counts, strict=True):
            if count:
                changed += expected[np.argsort(scores)[-count:]].min() < np.sort(expected)[-count] - _TIE
        return int(changed)


def _spells_otherwise(scores: Floats, expected: Floats) -> bool:
    chosen = expected[np.arange(len(scores)), scores.argmax(axis=1)]
    return _text(scores) != _text(expected) and bool((chosen < expected.max(axis=1) - _TIE).any())


def _text(scores: Floats) -> list[int]:
    """The classes along a line's best path."""
    return [label for label, _ in groupby(scores.argmax(axis=1).tolist()) if label != scores.shape[1] - 1]


def _is_finite(outputs: Outputs) -> bool:
    return bool(np.isfinite(outputs["scores"]).all() and np.isfinite(outputs["poses"]).all())


def _one_hot(scores: Floats) -> Floats:
    mask: Floats = np.eye(scores.shape[1], dtype=np.float32)[scores.argmax(axis=1)]
    return mask
