"""From the scores of a row's pieces to its digits in reading order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from .decisions import decide, ranked_scores
from .images.pieces import Piece
from .images.planes import Box, bounds
from .manifest import Manifest
from .tensors import Floats, Outputs

Reconstruct = Callable[[Floats, Sequence[int]], Floats]

_SHARPNESS = 10.0  # Turns a score into the log-odds that its class is present.
_SIGN_COST = 3.0  # In a number, ink of a digit's size is rarely anything else.
_BEAM = 10.0  # Chains that cost this much more than the best are dropped.
_CHAINS_PER_LENGTH = 6
_LENGTH_COST = 7.0  # For a reading that is not of the expected length.


@dataclass(frozen=True)
class Digit:
    index: int  # Its class.
    box: Box
    confidence: float
    row: int  # Of the outputs that it was read from.


@dataclass(frozen=True)
class Reading:
    """Of one piece, or of a chain of pieces."""

    digits: tuple[Digit, ...] = ()
    signs: tuple[Box, ...] = ()  # Ink that the model takes for no digit.
    cost: float = 0.0  # Negative log-likelihood.

    def then(self, other: "Reading") -> "Reading":
        return Reading(self.digits + other.digits, self.signs + other.signs, self.cost + other.cost)


def read_pieces(
    pieces: Sequence[Piece], inputs: Floats, outputs: Outputs, manifest: Manifest, reconstruct: Reconstruct
) -> list[list[Reading]]:
    """Each piece as one digit, and where that is plausible as none or as a pair."""
    scores, counts = outputs["scores"], manifest.digit_counts
    odds = _SHARPNESS * (ranked_scores(scores)[:, 1:4] - 0.5)
    present, absent = np.logaddexp(0, -odds), np.logaddexp(0, odds)
    as_none, as_one, as_two = (present[:, :k].sum(axis=1) + absent[:, k:].sum(axis=1) for k in range(3))
    one = decide(scores, 1, counts, manifest.calibration)
    readings = []
    for row, piece in enumerate(pieces):
        digit = Digit(int(one.digits[row, 0]), piece.box, float(one.confidence[row]), row)
        readings.append([Reading((digit,), cost=piece.cost_as_digit + as_one[row])])
        if piece.whole and 0 in counts:
            readings[-1].append(Reading(signs=(piece.box,), cost=_SIGN_COST + as_none[row]))

    if 2 in counts and manifest.architecture.decoder:
        costs = as_two + [piece.cost_as_pair for piece in pieces]
        rows = [row for row, options in enumerate(readings) if costs[row] < options[0].cost + _BEAM / 2]
        two = decide(scores[rows], 2, counts, manifest.calibration)
        drawn = reconstruct(outputs["poses"][rows].repeat(2, axis=0), two.digits.ravel().tolist())
        for place, row in enumerate(rows):
            boxes = [_box_of(alone, inputs[row], pieces[row].box) for alone in drawn[2 * place : 2 * place + 2]]
            confidence = float(np.sqrt(two.confidence[place]))
            pair = [
                Digit(int(index), box, confidence, row) for index, box in zip(two.digits[place], boxes, strict=True)
            ]
            readings[row].append(Reading(tuple(sorted(pair, key=_centre)), cost=costs[row]))
    return readings


def best_chain(pieces: Sequence[Piece], readings: Sequence[list[Reading]], length: int | None) -> tuple[Reading, float]:
    """The cheapest reading of the whole row, and the chance that all of it is right."""
    chains: dict[int, list[Reading]] = {0: [Reading()]}
    start, before = -1, chains[0]
    for piece, options in zip(pieces, readings, strict=True):
        if piece.start != start:
            start, before = piece.start, _cheapest(chains.pop(piece.start))
        chains.setdefault(piece.stop, []).extend(chain.then(option) for chain in before for option in options)
    whole = _cheapest(chains[max(chains)])
    costs = np.array([chain.cost + _LENGTH_COST * (length not in (None, len(chain.digits))) for chain in whole])
    chances = np.exp(costs.min() - costs)
    chances /= chances.sum()
    best = whole[int(chances.argmax())]

    def agreed(digit: Digit) -> Digit:
        """Its confidence falls with the weight of the chains that don't have it."""
        share = sum(chance for chain, chance in zip(whole, chances, strict=True) if _has(chain, digit))
        return Digit(digit.index, digit.box, digit.confidence * min(1.0, float(share)), digit.row)

    confidence = float(chances.max() * np.prod([digit.confidence for digit in best.digits]))
    return Reading(tuple(map(agreed, best.digits)), best.signs, best.cost), confidence


def _cheapest(chains: list[Reading]) -> list[Reading]:
    """The best chain for each text, and only a few texts of each length, which keeps the time linear."""
    chains = sorted(chains, key=lambda chain: chain.cost)
    kept: dict[int, dict[tuple[int, ...], Reading]] = {}
    for chain in chains:
        texts = kept.setdefault(len(chain.digits), {})
        if chain.cost <= chains[0].cost + _BEAM and len(texts) < _CHAINS_PER_LENGTH:
            texts.setdefault(tuple(digit.index for digit in chain.digits), chain)
    return [chain for texts in kept.values() for chain in texts.values()]


def _has(chain: Reading, digit: Digit) -> bool:
    left, _, width, _ = digit.box
    return any(other.index == digit.index and left <= _centre(other) <= left + width for other in chain.digits)


def _centre(digit: Digit) -> float:
    return digit.box[0] + digit.box[2] / 2


def _box_of(alone: Floats, seen: Floats, box: Box) -> Box:
    """Where a digit that was redrawn alone lies, given what the model saw of `box`."""
    left, top, width, height = bounds(seen[0] > 0)
    drawn = alone[0, top : top + height, left : left + width]
    x, y, columns, rows = bounds(np.ascontiguousarray(drawn >= 0.4 * drawn.max()))
    across, down = box[2] / width, box[3] / height
    return box[0] + int(x * across), box[1] + int(y * down), max(1, int(columns * across)), max(1, int(rows * down))
