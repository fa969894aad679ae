import random
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.kernel_ridge import KernelRidge

import icl
from icl.samplers import coverage
from icl.samplers.ngrams import split_terms

TASK = icl.load_task("toy_commands")
POOL = TASK.pool[:60]
TEXTS = [query.key for query in TASK.queries[:5]]


@pytest.fixture
def encoder(encoder_directory):
    return icl.Encoder(encoder_directory)


def compute_similarities(encoder, texts):
    """Return the hybrid similarity of `POOL` and then `texts` to `POOL`."""
    keys = [example.key for example in POOL]
    terms = TfidfVectorizer(
        tokenizer=lambda text: ["^", *split_terms(text), "$"], token_pattern=None, ngram_range=(1, 2), binary=True
    )
    lexical = terms.fit(keys).transform(keys + texts) @ terms.transform(keys).T
    return (encoder.embed(keys + texts) @ encoder.embed(keys).T + lexical.toarray()) / 2


def test_hybrid_ranks_by_the_mean_of_two_cosines(encoder):
    expected = np.argsort(-compute_similarities(encoder, TEXTS)[len(POOL) :])[:, :4]
    assert icl.HybridTopK(POOL, encoder=encoder).select(TEXTS, 4).tolist() == expected.tolist()


@pytest.mark.parametrize(("decay", "penalty"), [(0.8, 0.3), (0.1, 0)])
def test_selection_equals_the_manuals_equations(encoder, decay, penalty):
    similarities = compute_similarities(encoder, TEXTS).astype(float)
    answers = [set(coverage.list_answer_features(example)) for example in POOL]
    names = sorted(set().union(*answers))
    regression = KernelRidge(alpha=coverage.RIDGE, kernel="precomputed")
    regression.fit(similarities[: len(POOL)], [[name in answer for name in names] for answer in answers])
    actual = icl.Coverage(POOL, decay=decay, penalty=penalty, encoder=encoder).select(TEXTS, 4)
    for query_similarities, actual_picks in zip(similarities[len(POOL) :], actual, strict=True):
        chances = dict(zip(names, regression.predict([query_similarities])[0].clip(0, 1), strict=True))

        def compute_gain(index, picks, chances=chances, query_similarities=query_similarities):
            shown = sum(
                chances[name] * decay ** sum(name in answers[pick] for pick in picks) - penalty * (1 - chances[name])
                for name in answers[index]
            )
            return shown / sum(chances.values()) + coverage.SIMILARITY_WEIGHT * query_similarities[index]

        picks = []
        for _ in range(4):
            picks.append(max(set(range(len(POOL))) - set(picks), key=lambda index: compute_gain(index, picks)))
        assert actual_picks.tolist() == sorted(picks, key=lambda index: -compute_gain(index, []))


def test_skeleton_masks_what_the_answer_copies():
    features = coverage.list_answer_features(icl.Example("Call Ann Lee now", "[CALL_PERSON Ann Lee]", ""))
    assert {"whole [ call_person <copied> ]", "words ann lee", "skeleton call_person <copied> ]"} <= set(features)


def test_pool_row_as_the_query_gains_nothing_from_its_own_label(encoder):
    pool = icl.load_task("toy_reviews").pool
    labels = random.Random(0).choices("abcd", k=len(pool))
    shuffled = [replace(example, answer=label) for example, label in zip(pool, labels, strict=True)]

    def measure_agreement(examples, texts):
        picks = icl.Coverage(examples, encoder=encoder).select(texts, 4)
        return np.mean(
            [
                [examples[index].answer == row.answer for index in each]
                for row, each in zip(examples, picks, strict=True)
            ]
        )

    texts = [example.key for example in pool]
    assert measure_agreement(shuffled, texts) == pytest.approx(0.25, abs=0.08)
    assert measure_agreement(shuffled, [f"{text} !" for text in texts]) > 0.5  # These are not excluded, and do leak.
    assert measure_agreement(pool, texts) > 0.6


def test_changing_the_querys_own_row_changes_nothing(encoder):
    altered = [replace(POOL[0], answer=POOL[1].answer * 3), *POOL[1:]]
    picks = [icl.Coverage(pool, encoder=encoder).select([POOL[0].key], 8).tolist() for pool in (POOL, altered)]
    assert picks[0] == picks[1]


@pytest.mark.parametrize("target", ["answer", "query"])
def test_text_without_spaces(encoder, target):
    cities = ["北京", "上海", "广州", "深圳"]
    forms = {
        "{}明天天气怎么样": "查询天气({})",
        "帮我订去{}的机票": "预订机票({})",
        "{}有什么好吃的": "搜索餐厅({})",
    }
    pool = [icl.Example(key.format(city), form.format(city), "") for city in cities for key, form in forms.items()]
    (picks,) = icl.Coverage(pool, target=target, encoder=encoder).select(["请订去成都的机票"], 3)
    assert all(pool[index].answer.startswith("预订机票") for index in picks)


@pytest.mark.parametrize("answer", ["", "same"])
def test_pool_without_terms_or_distinct_answers(encoder, answer):
    pool = [icl.Example(key, answer, "") for key in ("?", "?", "!", "-")]
    assert sorted(icl.Coverage(pool, encoder=encoder).select(["..."], 4)[0]) == [0, 1, 2, 3]


def test_memory_of_a_selection_does_not_grow_with_the_square_of_the_pool(encoder):
    pool = [replace(example, key=f"{example.key} {copy}") for copy in range(25) for example in TASK.pool]
    sampler = icl.Coverage(pool, encoder=encoder)
    assert len(sampler.vectors) == 5000
    tracemalloc.start()
    sampler.select(TEXTS, 8)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < len(pool) ** 2  # A float32 matrix of all pairs takes four times that.


@pytest.mark.parametrize(
    ("options", "message"), [({"target": "anser"}, "'answer'"), ({"decay": 2}, "got 2"), ({"penalty": -1}, "and -1")]
)
def test_invalid_option_is_named(encoder, options, message):
    with pytest.raises(icl.IclError, match=message):
        icl.Coverage(POOL, encoder=encoder, **options)
