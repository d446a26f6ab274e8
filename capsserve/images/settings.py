"""What steers picture preparation."""

from dataclasses import dataclass
from typing import Literal

MAX_PAGES = 2000
MAX_ROW_DIGITS = 64
MAX_NUMBERS = 5000  # On one page.

# How a line is shown to a line reader, in pixels of its input.
LINE_HEIGHT = 32
DIGIT_HEIGHT = 22
STRETCH = 1.2  # Widens narrow writing, so that a run of 1s has a blank column between each two.
COLUMN_WIDTH = 4
WINDOW = 192  # The width of the shipped reader's input. A longer line is read in overlapping windows.
WINDOW_MARGIN = 32  # Columns this near a window's cut edge are taken from its neighbour.
# What a line reader gives for each column, ahead of the pose: the character's left and right from the column's centre
# and its top and bottom from the line's, all in line heights; then the log-odds that the line is upside down,
# on the scale of the scores.
GEOMETRY_SIZE = 5
SHARPNESS = 20.0  # Turns the lengths of a column's capsules into logits.

# How a picture is shown to the finder.
TILE = 128
MOST_ENLARGED = 2.5  # A smaller picture leaves part of its tile empty.
CELL = 4  # The side of the pixels that one value of a line map stands for.
# What the finder says of each cell. The five after `line` describe that line, and come multiplied by its chance.
LINE_MAPS = (
    "line",  # The chance that the cell is on the middle of a line of writing.
    "number",  # The chance that the line is a number,
    "light",  # and that its ink is lighter than its paper.
    "offset",  # The way down to its middle, in digit heights.
    "height",  # The logarithm of that height, in quarter tiles.
    "sideways",  # The chance that it runs up or down the picture.
    "print",  # The chance that the cell is on a printed line, of words or of digits.
    "rule_across",  # The chances that a rule runs through the cell.
    "rule_down",
)
LINE_INSET = 0.25  # Digit heights by which a line's mark stops short of either end, so that neighbours stay apart.


@dataclass(frozen=True)
class Preparation:
    """How a model wants its pictures; stored in its manifest.

    `crop` cuts the writing out and levels it, ruling and all. `ink` takes the paper away and draws what is left as
    MNIST does. `resize` scales the whole picture, for other kinds of image.
    `line` cuts out and levels a line of writing, for a line reader. `tiles` are what the finder sees.
    """

    method: Literal["crop", "ink", "resize", "line", "tiles"] = "ink"
    digit_size: float = 20.0  # The longer side of the writing, in input pixels.
    stroke_width: float = 2.0  # Under `ink`, thinner strokes are widened to this, in input pixels.


@dataclass(frozen=True)
class Limits:
    max_bytes: int = 32 * 2**20
    max_pixels: int = 120_000_000
