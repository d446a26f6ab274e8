"""The fitted numbers that turn scores into an answer and a confidence."""

import math
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Odds:
    """The log-odds that an answer is right, as a linear function of the two scores on either side of the cut."""

    bias: float = 0.0
    weakest_kept: float = 6.0
    strongest_dropped: float = -6.0


@dataclass(frozen=True)
class LineOdds:
    """The log-odds that a text is right, as a linear function of the log-odds that the line reader gives it."""

    bias: float = 0.0
    slope: float = 1.0

    def __post_init__(self) -> None:
        if self.slope <= 0:
            raise ValueError("slope must be above 0")

    def confidence(self, chance: float) -> float:
        right, wrong = math.exp(self.bias) * math.pow(chance, self.slope), math.pow(max(0, 1 - chance), self.slope)
        return right / (right + wrong)


@dataclass(frozen=True)
class Counting:
    """For a network that was taught to count. It takes the place of the thresholds and their odds."""

    sharpness: float = 1.0  # Multiplies the answers' logits.
    pair_bias: float = 0.0  # Is then added to those of two digits, which are rarer in use than in training.


@dataclass(frozen=True)
class Calibration:
    first_threshold: float = 0.5  # A best score below this means no digit.
    second_threshold: float = 0.5  # A runner-up at or above this is a second digit,
    second_support: float = 0.0  # once this share of (best + third - 1) is added to it.
    # By the number of digits answered: when the model chose that number, and when the caller did.
    auto: dict[int, Odds] = field(default_factory=dict)
    given: dict[int, Odds] = field(default_factory=dict)
    saturating: bool = False  # Scores crowd at 0 and 1, so `Odds` weighs their log-odds in their place.
    line: LineOdds | None = None  # Of a line reader that was fitted to its user's pictures.
    counting: Counting | None = None
    fitted_on: str | None = None  # None while the values are the defaults.

    def __post_init__(self) -> None:
        if not (0 <= self.first_threshold <= 1 and 0 <= self.second_threshold <= 1 and self.second_support >= 0):
            raise ValueError("the thresholds must be from 0 to 1, and second_support at least 0")
