"""The fitted numbers that turn scores into an answer and a confidence."""

from pydantic import Field

from capsserve.schema import Schema


class Odds(Schema):
    """The log-odds that an answer is right, as a linear function of the two scores on either side of the cut."""

    bias: float = 0.0
    weakest_kept: float = 6.0
    strongest_dropped: float = -6.0


class Calibration(Schema):
    first_threshold: float = Field(default=0.5, ge=0, le=1)  # A best score below this means no digit.
    second_threshold: float = Field(default=0.5, ge=0, le=1)  # A runner-up at or above this is a second digit,
    second_support: float = Field(default=0.0, ge=0)  # once this share of (best + third - 1) is added to it.
    auto: dict[int, Odds] = {}  # By the number of digits answered, when the model chose that number.
    given: dict[int, Odds] = {}  # The same, when the caller chose it.
    saturating: bool = False  # Scores crowd at 0 and 1, so `Odds` weighs their log-odds in their place.
    fitted_on: str | None = None  # None while the values are the defaults.
