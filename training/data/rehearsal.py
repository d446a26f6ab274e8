"""Keep the classes that a user's data lacks, by mixing generated digits in with it."""

from dataclasses import replace
from random import Random

import numpy as np
from numpy.typing import NDArray

from capsserve.bundle.manifest import Manifest
from capsserve.errors import UsageError
from capsserve.evaluation.datasets import DIGITS, Labelled, as_floats, index_names
from capsserve.evaluation.mnist_sample import digit_labels, digit_sheet
from capsserve.images.settings import Preparation

from .synthetic.digit_samples import digit_sample
from .synthetic.sources import Collection, Part, Sources

_TRAINING_DIGITS, _VALIDATION_DIGITS = 3000, 300


def lacking_classes(base: Manifest | None, names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(label for label in base.labels if label not in names) if base else ()


def with_rehearsal(
    data: Labelled, held: NDArray[np.bool_], base: Manifest | None, preparation: Preparation
) -> tuple[Labelled, NDArray[np.bool_]]:
    """The data and its validation split, with every digit that `base` knows. The user's images make half or more."""
    if base is None:
        raise UsageError("--keep-classes keeps the classes of the model that is fine-tuned: name one with --from")
    _, channels, height, width = data.images.shape
    drawable = DIGITS if preparation.method != "resize" else ()
    if unknown := [label for label in lacking_classes(base, data.names) if label not in drawable]:
        raise UsageError(
            f"--keep-classes cannot rehearse {', '.join(unknown)}: only digits are generated, and only beside "
            "pictures or MNIST-style arrays; add some images of each to the data"
        )
    if (height, width) != base.input_size[1:]:  # Arrays that are laid out as MNIST is.
        preparation = Preparation()
    known = [label for label in base.labels if label in drawable]
    if not known:
        return data, held
    training = _generate(known, _TRAINING_DIGITS, "train", (width, height), preparation)
    validation = _generate(known, _VALIDATION_DIGITS, "validation", (width, height), preparation)
    own = np.repeat(np.arange(len(held)), np.where(held, 1, -(-_TRAINING_DIGITS // (~held).sum())))
    generated = np.stack([image for image, _ in training + validation])[:, None].repeat(channels, axis=1)
    labels, names = index_names(
        [data.names[label] for label in data.labels[own]] + [label for _, label in training + validation]
    )
    images = np.concatenate([as_floats(data.images[own]), generated])
    rehearsed = replace(data, title=f"{data.title} with rehearsed digits", images=images, labels=labels, names=names)
    return rehearsed, np.concatenate([held[own], np.arange(len(generated)) >= len(training)])


def packaged_sources(part: Part) -> Sources:
    """The package's MNIST sample, beside which the generator has only its own styles, so it needs no data."""
    return Sources({"mnist": Collection({"images": digit_sheet(), "labels": digit_labels()}, part)}, [], "")


def _generate(
    labels: list[str], count: int, part: Part, size: tuple[int, int], preparation: Preparation
) -> list[tuple[NDArray[np.float32], str]]:
    sources = packaged_sources(part)
    random, digits = Random(part), list[tuple[NDArray[np.float32], str]]()
    while len(digits) < count:
        image, _, (first, second) = digit_sample(sources, size, preparation, random)
        if str(first) in labels and second < 0:
            digits.append((image, str(first)))
    return digits
