"""The fitted numbers that turn scores into an answer and a confidence."""

import math

from pydantic import Field

from capsserve.schema import Schema


class Odds(Schema):
    """The log-odds that an answer is right, as a linear function of the two scores on either side of the cut."""

    bias: float = 0.0
    weakest_kept: float = 6.0
    strongest_dropped: float = -6.0


class LineOdds(Schema):
    """The log-odds that a text is right, as a linear function of the log-odds that the line reader gives it."""

    bias: float = 0.0
    slope: float = Field(default=1.0, gt=0)

    def confidence(self, chance: float) -> float:
        right, wrong = math.exp(self.bias) * math.pow(chance, self.slope), math.pow(max(0, 1 - chance), self.slope)
        return right / (right + wrong)


class Calibration(Schema):
    first_threshold: float = Field(default=0.5, ge=0, le=1)  # A best score below this means no digit.
    second_threshold: float = Field(default=0.5, ge=0, le=1)  # A runner-up at or above this is a second digit,
    second_support: float = Field(default=0.0, ge=0)  # once this share of (best + third - 1) is added to it.
    auto: dict[int, Odds] = {}  # By the number of digits answered, when the model chose that number.
    given: dict[int, Odds] = {}  # The same, when the caller chose it.
    saturating: bool = False  # Scores crowd at 0 and 1, so `Odds` weighs their log-odds in their place.
    line: LineOdds | None = None  # Of a line reader that was fitted to its user's pictures.
    fitted_on: str | None = None  # None while the values are the defaults.
