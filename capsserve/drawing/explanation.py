"""Draw how a model read one picture: its input, the scores, each digit alone, and what each pose dimension does."""

import textwrap

import numpy as np
from PIL import Image

from capsserve.bundle.architecture import MatrixArchitecture
from capsserve.model import Model
from capsserve.prediction import Prediction
from capsserve.tensors import Floats

from .page import INK, MUTED, Colour, Page, tile

# Orange and blue: told apart by colour-blind readers, and white where they add up.
_LIGHTS = np.array([(1.0, 0.55, 0.0), (0.0, 0.45, 1.0)], np.float32)
_COLOURS: list[Colour] = [(217, 112, 0), (0, 102, 230)]
_PALE: Colour = (190, 196, 204)
_TRACK: Colour = (240, 242, 245)
_NUDGES = np.linspace(-0.25, 0.25, 5, dtype=np.float32)  # The paper's range.
_VARIATIONAL_NUDGES = np.linspace(-2, 2, 5, dtype=np.float32)  # Standard deviations of the prior.
_WIDTH, _MARGIN, _LARGE, _SMALL, _GAP = 1000, 20, 144, 54, 12
_BARS, _BAR_LEFT, _BAR_WIDTH = 10, 740, 190
_DIMENSIONS_PER_ROW = 16
_NOTE_COLUMNS = 130


def draw_explanation(model: Model, prediction: Prediction) -> Image.Image:
    """Draw what the model saw and what it made of it. `prediction` must carry its poses and crop."""
    assert prediction.poses is not None
    assert prediction.crop is not None
    page = Page(_WIDTH)
    answer = " and ".join(prediction.labels) or "no digit"
    page.write((_MARGIN, 14), f"{model.manifest.name} reads {answer}, with confidence {prediction.confidence:.3f}", 22)
    drawn = prediction.digits if model.manifest.architecture.decoder else []
    _draw_images(page, prediction, prediction.crop, model.reconstruct(prediction.poses, drawn), top=58)
    _draw_scores(page, prediction, model.manifest.labels, top=58)

    top = 58 + 22 + _LARGE + 24
    notes = [warning.message for warning in prediction.warnings]
    if not model.manifest.architecture.decoder:
        notes.append("This model has no decoder, so it cannot redraw what it read.")
    for line in (line for note in notes for line in textwrap.wrap(note, _NOTE_COLUMNS)):
        page.write((_MARGIN, top), line, colour=MUTED)
        top += 24
    architecture = model.manifest.architecture
    variational = isinstance(architecture, MatrixArchitecture) and architecture.variational
    nudges = _VARIATIONAL_NUDGES if variational else _NUDGES
    for digit, colour in zip(drawn, _COLOURS, strict=False):
        top = _draw_dimensions(page, model, prediction.poses, nudges, digit, colour, top)
        if variational:
            top = _draw_samples(page, model, prediction.poses, digit, colour, top)
    return page.finish()


def _draw_images(page: Page, prediction: Prediction, seen: Floats, alone: Floats, top: int) -> None:
    panels = [("What the model saw", INK, seen)]
    for label, colour, image in zip(prediction.labels, _COLOURS, alone, strict=False):
        panels.append((f"{label}, redrawn alone", colour, image))
    if len(alone):
        lights = np.einsum("dhw,dc->chw", alone.mean(axis=1), _LIGHTS[: len(alone)])
        # The input shows as grey wherever no reconstruction accounts for it.
        unexplained = (seen.mean(axis=0) - alone.mean(axis=1).sum(axis=0)).clip(min=0)
        panels.append(("Over the input", INK, lights + 0.5 * unexplained))
    for column, (caption, colour, image) in enumerate(panels):
        left = _MARGIN + column * (_LARGE + _GAP)
        page.write((left, top), caption, colour=colour, width=_LARGE)
        page.paste((left, top + 22), tile(image, _LARGE))


def _draw_scores(page: Page, prediction: Prediction, labels: tuple[str, ...], top: int) -> None:
    scores = prediction.scores or []
    strongest = sorted(sorted(range(len(scores)), key=lambda index: -scores[index])[:_BARS])
    colours = dict(zip(prediction.digits, _COLOURS, strict=False))
    label_width = 20 if all(len(labels[index]) <= 2 for index in strongest) else 84
    page.write((_BAR_LEFT - label_width, top), "Class scores" if len(scores) <= _BARS else "Highest class scores")
    for row, index in enumerate(strongest):
        line = top + 22 + row * 15
        page.write((_BAR_LEFT - label_width, line - 3), labels[index], 12, width=label_width - 2)
        page.fill((_BAR_LEFT, line), (_BAR_WIDTH, 10), _TRACK)
        page.fill((_BAR_LEFT, line), (round(_BAR_WIDTH * scores[index]), 10), colours.get(index, _PALE))
        page.write((_BAR_LEFT + _BAR_WIDTH + 8, line - 3), f"{scores[index]:.2f}", 12, colours.get(index, MUTED))


def _draw_dimensions(
    page: Page, model: Model, poses: Floats, nudges: Floats, digit: int, colour: Colour, top: int
) -> int:
    """A column for each dimension and a row for each nudge. Returns where the next section starts."""
    label, dimensions = model.manifest.labels[digit], poses.shape[1]
    page.write((_MARGIN, top), f"What each of the {dimensions} pose dimensions does to the {label}", 16, colour)
    top += 26
    for first in range(0, dimensions, _DIMENSIONS_PER_ROW):
        for row, nudge in enumerate(nudges):
            caption = f"{nudge:+.3g}" if nudge else "as read"
            page.write((_MARGIN, top + 18 + row * (_SMALL + 2) + _SMALL // 2 - 8), caption, 12, MUTED)
        for column, dimension in enumerate(range(first, min(first + _DIMENSIONS_PER_ROW, dimensions))):
            nudged = np.repeat(poses[None], len(nudges), axis=0)
            nudged[:, digit, dimension] += nudges
            left = _WIDTH - _MARGIN - (_DIMENSIONS_PER_ROW - column) * (_SMALL + 3) + 3
            page.write((left + _SMALL // 2 - 5, top), str(dimension), 12, MUTED)
            for row, image in enumerate(model.reconstruct(nudged, [digit] * len(nudges))):
                page.paste((left, top + 18 + row * (_SMALL + 2)), tile(image, _SMALL))
        top += 18 + len(nudges) * (_SMALL + 2) + _GAP
    return top + 8


def _draw_samples(page: Page, model: Model, poses: Floats, digit: int, colour: Colour, top: int) -> int:
    """What a Capsule-VAE draws from poses around these. The seed is fixed, so the picture can be made again."""
    page.write((_MARGIN, top), f"Samples from random poses around this {model.manifest.labels[digit]}", 16, colour)
    poses = np.random.RandomState(0).normal(poses, 1, (_DIMENSIONS_PER_ROW, *poses.shape)).astype(np.float32)
    for column, image in enumerate(model.reconstruct(poses, [digit] * len(poses))):
        page.paste((_WIDTH - _MARGIN - (len(poses) - column) * (_SMALL + 3) + 3, top + 26), tile(image, _SMALL))
    return top + 26 + _SMALL + _GAP + 8
