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


def test_the_rivals_of_a_line_with_several_doubts_come_likeliest_first():
    chances = np.array([[0.7, 0.3, 0], [0, 0, 1], [0, 0.9, 0.1], [0, 0, 1], [0.4, 0.6, 0]], np.float32)
    texts = spellings(chances)
    assert list(texts)[:4] == [(0, 1, 1), (0, 1, 0), (1, 1, 1), (1, 1, 0)]
    assert texts[0, 1, 0].chance == pytest.approx(0.7 * 0.9 * 0.4)
    assert texts[0, 1] == (pytest.approx(0.7 * 0.1 * 0.6), (0, 4))
    assert sum(each.chance for each in texts.values()) == pytest.approx(1)


def test_a_character_that_may_stand_in_either_of_two_places_has_the_chance_of_both():
    chances = np.array([[0.4, 0, 0.6], [0, 0, 1], [0.3, 0, 0.7]], np.float32)
    assert spellings(chances)[(0,)] == (pytest.approx(0.4 * 0.7 + 0.6 * 0.3), (0,))


def test_bare_paper_spells_nothing():
    assert spellings(one_hot([2, 2, 2])) == {(): (1, ())}
