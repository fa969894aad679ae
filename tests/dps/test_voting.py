import math

import pytest

import icl
from icl.dps.voting import find_majority, select_prototypes

CONCLUSIONS = {"a": ["7", "7", "7", "7"], "b": ["9", "9", "5", None], "c": ["9", "5", "3", "1"], "weak": ["5"] * 4}
SCORES = {"a": 0.7, "b": 0.8, "c": 0.7, "weak": 0.6}
A = math.exp(0.1)  # The weight of prototypes a and c.
B = math.exp(0.2)


def test_frequency_votes_equal_the_formula():
    votes = icl.dps_vote(CONCLUSIONS, SCORES, 0.6, rule="frequency")
    assert list(votes) == ["7", "9", "5", "3", "1"]
    assert list(votes.values()) == pytest.approx([A, B / 2 + A / 4, B / 4 + A / 4, A / 4, A / 4])


def test_decay_votes_rank_agreement_between_prototypes_above_repetition():
    votes = icl.dps_vote(CONCLUSIONS, SCORES, 0.6)
    assert list(votes) == ["9", "5", "7", "3", "1"]
    assert list(votes.values()) == pytest.approx([B * 3 / 16 + A / 8, B / 8 + A / 8, A * 15 / 64, A / 8, A / 8])


def test_selection_is_strict_despite_rounding_error():
    assert select_prototypes({"a": 0.1 + 0.2, "b": 0.31}, 0.3) == ["b"]
    assert icl.dps_vote({"a": ["7"]}, {"a": 0.5}, 0.5) == {}


def test_find_majority_ignores_none():
    assert (find_majority([None, None, "2", "1"]), find_majority([None])) == ("2", None)
