"""Pictures of a run: its curves, and validation images beside their reconstructions. And of an experiment's errors."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from capsserve.atomic import write_atomically
from capsserve.drawing.page import MUTED, Page, tile
from capsserve.drawing.png_file import PngFile
from capsserve.nn.networks import Network

from ..data.batches import AnyBatch, Batch
from ..trainer.losses import class_masks, redraw
from .checkpoints import Metrics

CURVES_FILE, RECONSTRUCTIONS_FILE = "curves.png", "reconstructions.png"

_EXAMPLES, _TILE, _LEFT = 12, 72, 96


class Bar(NamedTuple):
    name: str
    error: float
    interval: tuple[float, float]
    paper_error: float | None


def plot_curves(history: Sequence[Metrics], out: Path) -> None:
    figure = Figure(figsize=(12, 3.4), layout="constrained")
    panels = {
        "Loss": ["classification_loss", "reconstruction_loss", "validation_loss"],
        "Validation error": ["validation_error"],
        "Learning rate": ["rate"],
    }
    losses, errors, rates = figure.subplots(1, len(panels))
    for axes, (title, fields) in zip((losses, errors, rates), panels.items(), strict=True):
        for field in fields:
            values = [getattr(line, field) for line in history]
            axes.plot([line.step for line in history], values, ".-", label=field.removesuffix("_loss"))
        axes.set(title=title, xlabel="step")
        axes.set_ylim(bottom=0)
        axes.grid(alpha=0.3)
    losses.legend()
    errors.yaxis.set_major_formatter(PercentFormatter(1))
    _save(figure, out / CURVES_FILE)


def plot_errors(title: str, bars: Sequence[Bar], path: Path) -> None:
    figure = Figure(figsize=(7, 1.2 + 0.4 * len(bars)), layout="constrained")
    axes = figure.subplots()
    axes.barh([bar.name for bar in bars], [bar.error for bar in bars], 0.6, color="lightsteelblue")
    lows, highs = zip(*(bar.interval for bar in bars), strict=True)
    axes.hlines(range(len(bars)), lows, highs, "black", label="95% interval")
    published = {row: bar.paper_error for row, bar in enumerate(bars) if bar.paper_error}
    axes.plot(list(published.values()), list(published), "D", color="firebrick", label="published")
    axes.set(title=title)
    axes.invert_yaxis()
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    _save(figure, path)


@torch.no_grad()
def plot_reconstructions(network: Network, validation: AnyBatch, out: Path) -> None:
    if network.decoder is None or not isinstance(validation, Batch):
        return
    every = max(1, len(validation.images) // _EXAMPLES)
    device = next(network.parameters()).device
    images, sources, labels = (tensor[::every][:_EXAMPLES].to(device) for tensor in validation)
    scores, poses = network(images)
    drawn = redraw(network.decoder, poses, class_masks(labels, scores.shape[1])) * (labels >= 0)[..., None, None, None]
    rows = [("input", images)]
    for slot in range(labels.shape[1]):
        rows += [("target", sources[:, slot])] * (labels.shape[1] > 1) + [("redrawn", drawn[:, slot])]
    page = Page(_LEFT + len(images) * (_TILE + 4) + 12)
    for row, (caption, tiles) in enumerate(rows):
        top = 16 + row * (_TILE + 4)
        page.write((16, top + _TILE // 2 - 8), caption, colour=MUTED)
        for column, image in enumerate(tiles.cpu().numpy()):
            page.paste((_LEFT + column * (_TILE + 4), top), tile(image, _TILE))
    PngFile(out / RECONSTRUCTIONS_FILE, overwrite=True).save(page.finish())


def _save(figure: Figure, path: Path) -> None:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    write_atomically(path, buffer.getvalue())
