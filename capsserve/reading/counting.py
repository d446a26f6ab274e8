"""The chance of each whole answer, from a network that was taught to count: no digit, one, two, or one twice.

A class has one capsule, so its length cannot say "twice". Two entries of the poses do, which leaves the tensors'
shapes as they are: a capsule's last but one says that its digit is there twice, and the last entries of all the
capsules add up to the evidence for two different digits.
"""

import functools
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..tensors import Floats, Integers, Outputs
from .calibration import Counting

NO_DIGIT = -1
SCALE = 16.0  # From lengths and entries of poses, which lie within 1, to log-odds.
MIDDLE_SCORE = 0.5  # Speaks neither for a class nor against it.


class Answers(NamedTuple):
    digits: Integers  # [A, 2], rising, filled up with NO_DIGIT.
    counts: Integers  # [A]
    evidence: Floats  # [2 * classes + 1, A]: which scores, entries for "twice" and sum for "two" speak for each.


@functools.cache
def possible_answers(classes: int) -> Answers:
    each = range(classes)
    digits = [(NO_DIGIT, NO_DIGIT), *((one, NO_DIGIT) for one in each), *((one, one) for one in each)]
    digits += combinations(each, 2)
    evidence = np.zeros((2 * classes + 1, len(digits)), np.float32)
    for column, (first, second) in enumerate(digits[1:], 1):
        others = [] if second == NO_DIGIT else [classes + first] if first == second else [second, 2 * classes]
        evidence[[first, *others], column] = SCALE
    table = np.array(digits, np.int32)
    return Answers(table, (table != NO_DIGIT).sum(axis=1, dtype=np.int32), evidence)


def answer_logits(outputs: Outputs) -> Floats:
    """[N, A], as the network learned them."""
    scores, poses = outputs["scores"], outputs["poses"]
    evidence = np.concatenate([scores - MIDDLE_SCORE, poses[:, :, -2], poses[:, :, -1].sum(1, keepdims=True)], axis=1)
    logits: Floats = evidence @ possible_answers(scores.shape[1]).evidence
    return logits


def likeliest(outputs: Outputs, counts: Sequence[int], counting: Counting) -> tuple[Integers, Floats]:
    """Each image's digits, best first, among the answers that have one of `counts`; and the chance of them."""
    scores = outputs["scores"]
    answers = possible_answers(scores.shape[1])
    logits = _calibrated(outputs, counting)
    allowed = np.array([count in counts for count in range(3)])[answers.counts]
    best = np.where(allowed, logits, -np.inf).argmax(axis=1)
    rows = np.arange(len(best))
    # Whatever count a caller gives, the picture may be empty.
    odds = np.exp(np.minimum(logits - logits[rows, best, None], 80))[:, allowed | (answers.counts == 0)]
    digits = answers.digits[best]
    is_reversed = (digits[:, 1] != NO_DIGIT) & (scores[rows, digits[:, 1]] > scores[rows, digits[:, 0]])
    return np.where(is_reversed[:, None], digits[:, ::-1], digits), (1 / odds.sum(axis=1)).astype(np.float32)


def chances_of_answers(scores: Floats, poses: Floats, counting: Counting) -> dict[tuple[int, ...], float]:
    """Of one image, by each answer's digits, best first."""
    [logits] = _calibrated({"scores": scores[None], "poses": poses[None]}, counting)
    odds, lengths = np.exp(logits - logits.max()), scores.tolist()
    chances: dict[tuple[int, ...], float] = {}
    for (first, second), chance in zip(
        possible_answers(len(scores)).digits.tolist(), (odds / odds.sum()).tolist(), strict=True
    ):
        pair = (second, first) if lengths[second] > lengths[first] else (first, second)
        chances[() if first == NO_DIGIT else (first,) if second == NO_DIGIT else pair] = chance
    return chances


def _calibrated(outputs: Outputs, counting: Counting) -> Floats:
    is_pair = possible_answers(outputs["scores"].shape[1]).counts == 2
    logits: Floats = counting.sharpness * answer_logits(outputs) + counting.pair_bias * is_pair
    return logits
