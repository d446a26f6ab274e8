"""A line reader takes windows of one width. Where its graph allows, a short line pays only for its own."""

import math
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from ..images.planes import Array, bounds
from ..images.settings import LINE_HEIGHT, WINDOW_MARGIN
from ..tensors import Floats, Outputs

_WIDTH_STEP, _NARROWEST, _PAPER_AFTER = 16, 48, 12  # In pixels.


def cut_windows(cut: Array, width: int) -> Floats:
    """Cut a line into windows, [N, 1, LINE_HEIGHT, width], that overlap by two margins."""
    starts = range(0, max(1, cut.shape[1] - 2 * WINDOW_MARGIN), width - 2 * WINDOW_MARGIN)
    windows = np.zeros((len(starts), 1, LINE_HEIGHT, width), np.float32)
    for window, start in zip(windows, starts, strict=True):
        part = cut[:, start : start + width]
        window[0, :, : part.shape[1]] = part
    return windows


def run_trimmed(run: Callable[[Floats], Outputs], windows: Floats, shapes: dict[str, tuple[int, ...]]) -> Outputs:
    """Without the bare paper at each window's end, whose columns are then blanks."""
    rows_by_width = defaultdict(list)
    for row, window in enumerate(windows):
        left, _, length, _ = bounds(window[0] > 0)
        width = math.ceil((left + length + _PAPER_AFTER) / _WIDTH_STEP) * _WIDTH_STEP
        rows_by_width[min(max(width, _NARROWEST), windows.shape[3])].append(row)
    scores, poses = (np.zeros((len(windows), *shapes[name]), np.float32) for name in ("scores", "poses"))
    scores[:, :, -1] = 1
    for width, rows in rows_by_width.items():
        outputs = run(np.ascontiguousarray(windows[rows, :, :, :width]))
        columns = outputs["scores"].shape[1]
        scores[rows, :columns], poses[rows, :columns] = outputs["scores"], outputs["poses"]
    return {"scores": scores, "poses": poses}
