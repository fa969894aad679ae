import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icl.tasks.metrics import METRICS, compute_corpus_bleu, count_bleu_ngrams


@pytest.mark.parametrize(
    ("metric", "text", "answers", "expected"),
    [
        ("exact", " f(x) ", ["f(x)"], True),
        ("exact", "F(x)", ["f(x)"], False),
        ("normalised", " Return  pens", ["return pens"], True),
        ("normalised", "return pens.", ["return pens"], False),
        ("squad", "The U.S.A.!", ["Canada", "usa"], True),
        ("squad", "theory", ["ory"], False),
    ],
)
def test_metric_matches_after_normalization(metric, text, answers, expected):
    assert METRICS[metric].is_match(text, answers) is expected


@pytest.mark.parametrize("name", METRICS)
@given(text=st.lists(st.sampled_from(["the", "a", "n", " ", "\t", ".", "Σ", "X", "ß"]), max_size=8).map("".join))
def test_could_match_accepts_every_prefix_of_correct_answer(name, text):
    metric = METRICS[name]
    assert all(metric.could_match(text[:end], [metric.normalize(text)]) for end in range(len(text) + 1))
    assert metric.could_match("zebra crossing", [text]) == bool(
        metric.answer_kind
    )  # An extracted answer can come last.


def test_bleu_is_corpus_level_over_characters_including_spaces():
    assert count_bleu_ngrams("ls -a", "ls -al") == [5, 6, 5, 4, 3, 2, 5, 4, 3, 2]
    counts = [count_bleu_ngrams("ls -a", "ls -al"), count_bleu_ngrams("pwdx", "pwd ;")]
    expected = 100 * math.exp(1 - 11 / 9) * (8 / 9 * 6 / 7 * 4 / 5 * 2 / 3) ** 0.25
    assert compute_corpus_bleu(np.sum(counts, axis=0)) == pytest.approx(expected)
    assert compute_corpus_bleu(count_bleu_ngrams("", "ls -a")) == 0
    assert compute_corpus_bleu(count_bleu_ngrams("ls", "ls -a")) == 0
