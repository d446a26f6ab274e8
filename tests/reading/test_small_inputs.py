"""A short line or a small picture pays only for its own pixels, and reads as it would in a whole window or tile."""

import numpy as np

from capsserve.images.tiles import look_at
from capsserve.model import Model, find_writing
from capsserve.reading.windows import run_trimmed
from tests.support import DATA


def texts(scores):
    paths = scores.argmax(axis=2)
    return [path[(np.diff(path, prepend=-1) != 0) & (path < scores.shape[2] - 1)].tolist() for path in paths]


def test_trimmed_windows_read_alike_whatever_they_are_read_with():
    reader, shown = Model("numbers", device="cpu", precision="int8"), []
    windows = np.load(DATA / "release-2/lines.npz")["images"][:100, None] / np.float32(255)

    def run(batch):
        shown.append(batch.size)
        return reader.run(batch)

    trimmed = run_trimmed(run, windows, reader.manifest.output_shapes)["scores"]
    assert sum(shown) < 0.75 * windows.size
    assert (
        np.mean([one == other for one, other in zip(texts(trimmed), texts(reader.run(windows)["scores"]), strict=True)])
        > 0.9
    )
    np.testing.assert_allclose(reader.run_for_reading(windows[7:8])["scores"], trimmed[7:8], atol=1e-5)


def test_the_finder_is_shown_only_the_tiles_that_are_wanted():
    grey, shapes = np.random.default_rng(0).integers(0, 256, (600, 600), np.uint8), []

    def finder(tiles):
        shapes.append(tiles.shape)
        return find_writing(tiles)

    look_at(grey[:40, :100], finder, 24)
    ink, maps = look_at(grey, finder, 24, only=[(10, 10, 20, 20), (570, 570, 20, 20)])
    assert shapes == [(1, 2, 48, 112), (2, 2, 128, 128)]
    assert (ink.shape, maps[:, 40:110].any(), maps[:, :20].any()) == (grey.shape, False, True)
