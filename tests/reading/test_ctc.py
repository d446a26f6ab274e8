import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsserve.reading.ctc import spellings, without


def one_hot(path, classes=3):
    return np.eye(classes, dtype=np.float32)[path]


@given(st.integers(0, 2**32 - 1))
def test_the_best_text_sums_every_path_that_spells_it(seed):
    chances = np.random.default_rng(seed).dirichlet([0.2, 0.2, 0.6], 5).astype(np.float32)
    exact = Counter()
    for path in itertools.product(range(3), repeat=5):
        text = tuple(label for label, _ in itertools.groupby(path) if label != 2)
        exact[text] += float(chances[range(5), path].prod())
    text, spelling = max(spellings(chances).items(), key=lambda item: item[1].chance)
    assert spelling.chance == pytest.approx(exact[text], abs=0.02)
    assert exact[text] >= max(exact.values()) - 0.02


def test_a_blank_parts_two_of_a_kind_and_columns_say_where_each_is():
    [(text, spelling)] = spellings(one_hot([2, 0, 0, 2, 0, 1, 2])).items()
    assert (text, spelling.columns, spelling.chance) == ((0, 0, 1), (1, 4, 5), 1)


def test_a_class_that_is_passed_over_parts_its_neighbours():
    assert list(spellings(without(one_hot([0, 1, 0]), [1]))) == [(0, 0)]
