"""The Python interface."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from .errors import UsageError
from .images.decode import Picture
from .model import Model
from .prediction import Prediction
from .reading.options import Digits, Pages, ReadOptions, parse_digits, parse_pages
from .reading.template import Template, parse_template, read_template
from .tensors import Outputs

_Encoded = str | os.PathLike[str] | bytes | bytearray | memoryview | Image.Image
_TemplateSource = str | os.PathLike[str] | Mapping[str, Any]


class _Options(TypedDict, total=False):
    """The keywords that every overload of `predict` takes."""

    raw: bool
    template: _TemplateSource | None
    min_confidence: float | None
    poses: bool
    reconstructions: bool
    crop: bool
    uncertainty: bool


class Recognizer:
    """A loaded model. Get one from `capsserve.load`; it is safe to share between threads."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.name = model.manifest.name
        self.labels = model.manifest.labels
        self.input_size = model.manifest.input_size
        self.backend = model.backend.name
        self.device = model.backend.device
        self.precision = model.backend.precision

    def __repr__(self) -> str:
        return f"Recognizer({self.name!r}, backend={self.backend!r}, device={self.device!r})"

    @overload
    def predict(
        self, pictures: _Encoded, digits: Digits = ..., *, pages: Literal["all"], **options: Unpack[_Options]
    ) -> list[Prediction]: ...
    @overload
    def predict(  # type: ignore[overload-overlap]  # A path or bytes is one picture, though it can be iterated.
        self,
        pictures: _Encoded,
        digits: Digits = ...,
        *,
        pages: Literal["auto", "first"] = ...,
        **options: Unpack[_Options],
    ) -> Prediction: ...
    @overload
    def predict(
        self, pictures: NDArray[Any], digits: Digits = ..., *, pages: Pages = ..., **options: Unpack[_Options]
    ) -> Any: ...
    @overload
    def predict(
        self, pictures: Iterable[Picture], digits: Digits = ..., *, pages: Pages = ..., **options: Unpack[_Options]
    ) -> list[Prediction]: ...
    def predict(
        self,
        pictures: Picture | Iterable[Picture],
        digits: Digits = "auto",
        *,
        raw: bool = False,
        template: _TemplateSource | None = None,
        min_confidence: float | None = None,
        poses: bool = False,
        reconstructions: bool = False,
        crop: bool = False,
        uncertainty: bool = False,
        pages: Pages = "auto",
    ) -> Prediction | list[Prediction]:
        """Read paths, file contents, PIL images or arrays: a list for an iterable, one `Prediction` for one picture.

        It reads whatever is there. A caller who knows may give `digits`: 1, 2, number, or row for no signs.
        A picture that cannot be read gets an `error` and does not disturb the others. `raw` skips preprocessing;
        `template`, a JSON file or its object, names regions to read as `fields`;
        `min_confidence` adds a warning to doubtful answers; `poses` and the next three fill the fields of their names.
        A file of several pages is one document. With `pages="all"` each page gets a `Prediction`, always in a list.
        """
        options = ReadOptions(parse_digits(digits), raw, min_confidence, poses, reconstructions, crop, uncertainty)
        options = replace(options, pages=parse_pages(pages))
        if template is not None:
            options = replace(options, template=_open_template(template))
        options.check(self._model.manifest)
        if isinstance(pictures, str | os.PathLike | bytes | bytearray | memoryview | Image.Image):
            return self._read_one(pictures, options)
        if hasattr(pictures, "__array__") and getattr(pictures, "ndim", 1) > 1:
            pictures = np.asarray(pictures)
            if pictures.ndim == 2 or (pictures.ndim == 3 and pictures.shape[-1] in (1, 3, 4)):
                return self._read_one(pictures, options)
        if hasattr(pictures, "read") or not isinstance(pictures, Iterable):
            raise UsageError(
                f"cannot read a {type(pictures).__name__}: give a path, bytes, a PIL image, an array or a list of them"
            )
        return self._model.read(pictures, options)

    def infer(self, batch: ArrayLike) -> Outputs:
        """Float32 [N, C, H, W] in 0..1 to `scores` [N, K] and `poses` [N, K, D]. A smaller image is zero-padded.

        A line reader and the finder give theirs for each place in the image.
        """
        return self._model.infer(batch)

    def _read_one(self, picture: Picture, options: ReadOptions) -> Prediction | list[Prediction]:
        predictions = self._model.read([picture], options)
        return predictions if options.pages == "all" else predictions[0]


def _open_template(template: _TemplateSource) -> Template:
    return (
        read_template(template) if isinstance(template, str | os.PathLike) else parse_template(template, folder=Path())
    )


def load(
    model: str | os.PathLike[str] = "digits",
    backend: str = "auto",
    device: str = "auto",
    threads: int | None = None,
    precision: str = "auto",
) -> Recognizer:
    """Load a shipped model by name, or a bundle by path.

    `backend` is auto, onnxruntime, tensorrt or torch; `device` is auto, cpu, cuda or cuda:N.
    `threads` bounds the CPU threads of one inference; by default it is the number of usable cores.
    `precision` is auto, fp32 or int8; auto takes a model's int8 graph on a processor where that is faster.
    """
    return Recognizer(Model(model, backend, device, threads, precision))
